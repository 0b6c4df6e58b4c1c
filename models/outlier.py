"""Girosi, Poggio and Caprile's section 5.1: seven points on a cosine, of which the fourth is replaced by 1.5.

Ten steps of gradient descent give their figure 2a. The minimum of the same H differs, as does the default fit.
"""

import numpy as np

from bayesreg import RobustRegressor
from bayesreg.kernels import Gaussian
from bayesreg.noise import Mixture

RATE = 0.01  # the paper gives neither its step size nor its inputs; its text tells of a gap around the outlier
X = np.array([[-0.9], [-0.7], [-0.55], [0.0], [0.5], [0.7], [0.95]])
y = np.cos(X[:, 0])
y[3] = 1.5

noise = Mixture(eps=0.1, beta1=10, beta2=0.003)
minimum = RobustRegressor(kernel=Gaussian(scale=0.3), noise=noise, lam=0.01, trend=None).fit(X, y)
default = RobustRegressor().fit(X, y)

# With f = G·c, H = Σ V(y − G·c) + λ·cᵀ·G·c, and V′(x) = weight(x)·x.
G, c = minimum.kernel_(X, X), np.zeros(len(y))
for _ in range(10):
    residual = y - G @ c
    c -= RATE * G @ (2 * minimum.lam_ * c - noise.weight(residual) * residual)
H = noise.potential(y - G @ c).sum() + minimum.lam_ * c @ G @ c


def stopped_early(X_new):
    return minimum.kernel_(X_new, X) @ c


if __name__ == "__main__":
    print(f"After ten steps: f(0) = {stopped_early(X)[3]:.2f}, H = {H:.2f}")
    print(f"At the minimum:  f(0) = {minimum.predict(X)[3]:.2f}, H = {minimum.network_.H:.2f}")
    print(f"The default fit: f(0) = {default.predict(X)[3]:.2f}, P(outlier) = {default.outlier_proba_.round(2)}")
