"""Policy that holds for every kind of data: the choice of k, treatments and the verdict."""
