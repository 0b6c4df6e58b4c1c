"""Girosi, Poggio and Caprile's section 5.2: seven points on a cosine, of which the fourth is a negative example.

500 steps of stochastic gradient descent give their figure 2b. The fit reaches the minimum of the same H directly.
"""

import numpy as np

from bayesreg import NegativeExamples, RobustRegressor
from bayesreg.kernels import Gaussian
from bayesreg.negative import Springs
from bayesreg.noise import Mixture

RATE = 0.02  # the paper gives neither its step size nor its inputs; λ and the noise are those of section 5.1
points = np.array([[-0.9], [-0.7], [-0.55], [0.0], [0.5], [0.7], [0.95]])
X = np.delete(points, 3, axis=0)
y = np.cos(X[:, 0])
negative = NegativeExamples(points[[3]], np.cos(points[3]), margin=1.0)

noise = Mixture(eps=0.1, beta1=10, beta2=0.003)
minimum = RobustRegressor(kernel=Gaussian(scale=0.4), noise=noise, lam=0.01, trend=None).fit(X, y, negative=negative)

# Each step follows the gradient in c of one example's term of H, plus a seventh of λ·cᵀ·G·c.
spring = Springs(points[[3]], negative.y, negative.margin, negative.strength)
centres = minimum.network_.centres
G, c = minimum.kernel_(centres, centres), np.zeros(len(centres))
for example in np.random.default_rng(0).integers(len(centres), size=500):
    f = G @ c
    forces = np.r_[noise.weight(y - f[:-1]) * (y - f[:-1]), spring.force(f[-1:])]
    c += RATE * (forces[example] * G[example] - 2 * minimum.lam_ * f / len(centres))
H = noise.potential(y - G[:-1] @ c).sum() + spring.repulsion(G[-1:] @ c).sum() + minimum.lam_ * c @ G @ c


def descended(X_new):
    return minimum.kernel_(X_new, centres) @ c


if __name__ == "__main__":
    print("The negative example is f(0) = 1.00.")
    print(f"After 500 steps: f(0) = {descended(points)[3]:.2f}, H = {H:.2f}")
    print(f"At the minimum:  f(0) = {minimum.predict(points)[3]:.2f}, H = {minimum.network_.H:.2f}")
