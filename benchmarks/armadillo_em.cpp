// Armadillo's EM from a given start, for benchmarks/dimension_peers.py.
// Arguments: full|diag, n, d, k, iterations, and a file of float64: the rows, then the means,
// then one variance. Prints the seconds that EM took, and then the means.
#include <armadillo>
#include <cstdio>
#include <string>

template <class Model>
int run(Model& model, const arma::mat& rows, int iterations) {
  arma::wall_clock clock;
  clock.tic();
  if (!model.learn(rows, model.n_gaus(), arma::eucl_dist, arma::keep_existing, 0, iterations,
                   1e-10, false))
    return 1;
  std::printf("%.9g\n", clock.toc());
  for (double mean : model.means) std::printf("%.17g\n", mean);
  return 0;
}

int main(int count, char** given) {
  arma::vec all;
  if (count != 7 || !all.load(given[6], arma::raw_binary)) return 2;
  const arma::uword n = std::stoul(given[2]), d = std::stoul(given[3]), k = std::stoul(given[4]);
  if (all.n_elem != (n + k) * d + 1) return 2;
  const arma::mat rows(all.memptr(), d, n), means(all.memptr() + n * d, d, k);
  const arma::rowvec weights = arma::ones<arma::rowvec>(k) / k;
  if (std::string(given[1]) == "diag") {
    arma::gmm_diag model;
    model.set_params(means, arma::mat(all.back() * arma::ones(d, k)), weights);
    return run(model, rows, std::stoi(given[5]));
  }
  arma::cube covariances(d, d, k);
  covariances.each_slice() = all.back() * arma::eye(d, d);
  arma::gmm_full model;
  model.set_params(means, covariances, weights);
  return run(model, rows, std::stoi(given[5]));
}
