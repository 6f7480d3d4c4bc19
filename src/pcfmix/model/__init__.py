"""What is fitted: families, covariance structures, `Model` and `Mixture`."""
