// The four standard models in the coordinates of whitened.py.
data {
  int<lower=1, upper=4> kind; // normal, student_t, laplace, normal_scale
  int n;
  int p;
  int k;
  vector[n] y;
  matrix[n, p] Q;
  matrix[n, k] W;
  matrix[k - 1, k] slopes;
}
parameters {
  vector[p] u;
  vector[k] g;
  array[kind == 2] real<lower=1> nu;
}
model {
  if (kind == 1) {
    y ~ normal_id_glm(Q, 0, u, exp(W[1, 1] * g[1]));
  } else if (kind == 2) {
    nu ~ gamma(2, 0.1);
    y ~ student_t(nu[1], Q * u, exp(W[1, 1] * g[1]));
  } else if (kind == 3) {
    y ~ double_exponential(Q * u, exp(W[1, 1] * g[1]));
  } else {
    target += std_normal_lupdf(slopes * g);
    y ~ normal_id_glm(Q, 0, u, exp(W * g));
  }
}
