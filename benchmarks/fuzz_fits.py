"""Feed `Fit.load` damaged files. Arguments: a seed, then how many (100,000 if left out)."""

from benchmarks.fuzz_sketches import main
from tests.results.fuzzing import fuzz

if __name__ == "__main__":
    main(fuzz)
