// y = X beta + s e for every family and scale, under robfit's priors.
data {
  int<lower=1> n;
  int<lower=1> p;
  int<lower=1> k;
  matrix[n, p] X;
  matrix[n, k] Z;
  vector[n] y;
  vector<lower=0>[n] w;
  // normal, Student-t, Laplace, quantile, lognormal scale, contaminated
  int<lower=1, upper=6> family;
  // log s is Z gamma, gamma[1] + gamma[2] mu, or gamma[1] + gamma[2] log(mu)
  int<lower=1, upper=3> scale_kind;
  real<lower=0> fixed_nu; // 0 if nu is estimated
  real<lower=0, upper=1> q;
  // Normal priors on (beta, gamma); an SD of 0 is a flat prior.
  vector[p + k] prior_mean;
  vector<lower=0>[p + k] prior_sd;
  // A fixed linear change of coordinates, which only helps the sampler.
  vector[p + k] origin;
  matrix[p + k, p + k] basis;
}
parameters {
  vector[p + k] u;
  array[family == 2 && fixed_nu == 0] real<lower=1> nu;
  array[family == 5] real<lower=0, upper=3> omega;
  vector[family == 5 ? n : 0] v; // each row's random log scale, over omega: sampled, not integrated out
  array[family == 6] real<lower=0, upper=0.5> epsilon;
  array[family == 6] real<lower=1, upper=100> inflation;
}
transformed parameters {
  vector[p + k] theta = origin + basis * u;
}
model {
  vector[n] mu = X * head(theta, p);
  vector[n] log_s = -0.5 * log(w);
  if (scale_kind == 1) {
    log_s += Z * tail(theta, k);
  } else {
    log_s += theta[p + 1] + theta[p + 2] * (scale_kind == 2 ? mu : log(mu));
  }
  if (family == 5) {
    log_s += omega[1] * v;
  }
  vector[n] s = exp(log_s);

  for (j in 1 : p + k) {
    if (prior_sd[j] > 0) {
      target += normal_lpdf(theta[j] | prior_mean[j], prior_sd[j]);
    }
  }
  nu ~ gamma(2, 0.1);
  omega ~ std_normal();
  v ~ std_normal();
  epsilon ~ beta(2, 10);
  inflation ~ lognormal(log(5), 1);

  if (family == 1 || family == 5) {
    y ~ normal(mu, s);
  } else if (family == 2) {
    y ~ student_t(fixed_nu > 0 ? fixed_nu : nu[1], mu, s);
  } else if (family == 3) {
    y ~ double_exponential(mu, s);
  } else if (family == 4) {
    y ~ skew_double_exponential(mu, 2 * s, q); // Stan's scale is twice robfit's
  } else {
    for (i in 1 : n) {
      target += log_mix(epsilon[1], normal_lpdf(y[i] | mu[i], inflation[1] * s[i]),
                        normal_lpdf(y[i] | mu[i], s[i]));
    }
  }
}
