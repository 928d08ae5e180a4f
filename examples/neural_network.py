"""Train a small NumPy network on fusedloss gradients, and see what each loss makes it learn."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl

Array = NDArray[np.float64]
Gradient = Callable[[Array, Array], Array]  # (targets, network outputs) -> d loss / d outputs

STEPS = 2000
BATCH = 256
LEARNING_RATE = 0.02


class Network:
    """One input and two tanh layers. It trains on the standardised target."""

    def __init__(self, outputs: int, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        shapes = list(pairwise([1, 16, 16, outputs]))
        self.weights = [self.rng.normal(scale=shape[0] ** -0.5, size=shape) for shape in shapes]
        self.biases = [np.zeros(width) for _, width in shapes]
        self.centre, self.scale = 0.0, 1.0

    def fit(self, x: Array, y: Array, gradient: Gradient) -> "Network":
        """Adam. Its rate decays to 0, because the gradients of MAE and pinball never shrink."""
        self.centre, self.scale = float(y.mean()), float(y.std())
        y = (y - self.centre) / self.scale
        parameters = self.weights + self.biases
        moments = [np.zeros((2, *parameter.shape)) for parameter in parameters]
        for step in range(1, STEPS + 1):
            batch = self.rng.integers(len(x), size=BATCH)
            *inputs, outputs = self._layers(x[batch])
            grads = self._backward(inputs, gradient(y[batch], outputs))
            rate = LEARNING_RATE * (1 - step / STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            for parameter, grad, (mean, square) in zip(parameters, grads, moments, strict=True):
                mean += 0.1 * (grad - mean)
                square += 0.01 * (grad**2 - square)
                parameter -= rate * mean / (np.sqrt(square) + 1e-8)
        return self

    def outputs(self, x: Array) -> Array:
        return self._layers(x)[-1]

    def predict(self, x: Array, link: Callable[[Array], Array] = np.squeeze) -> Array:
        """Predictions in the target's own units."""
        return self.centre + self.scale * link(self.outputs(x))

    def _layers(self, x: Array) -> list[Array]:
        layers = [x[:, None]]
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            layers.append(np.tanh(layers[-1] @ weight + bias))
        return [*layers, layers[-1] @ self.weights[-1] + self.biases[-1]]

    def _backward(self, inputs: list[Array], grad: Array) -> list[Array]:
        weight_grads, bias_grads = [], []
        for layer, weight in zip(inputs[::-1], self.weights[::-1], strict=True):
            weight_grads.append(layer.T @ grad)
            bias_grads.append(grad.sum(axis=0))
            grad = (grad @ weight.T) * (1 - layer**2)
        return weight_grads[::-1] + bias_grads[::-1]


def gradient_of(loss: fl.Loss) -> Gradient:
    return lambda y, outputs: loss.value_and_grad(y, outputs)[1]


def signal(x: Array) -> Array:
    wave: Array = np.sin(2 * x)
    return 100 + 20 * wave


def noise_level(x: Array) -> Array:
    return 5 * np.exp(x / 2)


GRID = np.linspace(-1.9, 1.9, 200)


def skewed_noise(seed: int = 0) -> dict[str, float]:
    """Exponential noise of mean 10 has median 6.93. MSE finds the first, and MAE the second."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, 20_000)
    y = signal(x) + rng.exponential(10, len(x))
    distances = {}
    for name, loss in {"MSE": fl.MSE(), "MAE": fl.MAE()}.items():
        prediction = Network(1, seed).fit(x, y, gradient_of(loss)).predict(GRID)
        distances[f"{name} from the mean"] = fl.RMSE()(signal(GRID) + 10, prediction)
        distances[f"{name} from the median"] = fl.RMSE()(signal(GRID) + 10 * np.log(2), prediction)
    return distances


def corrupt_labels(seed: int = 0) -> dict[str, float]:
    """The distance from the clean signal when a tenth of the labels are far too high."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, 5000)
    y = signal(x) + rng.normal(0, 2, len(x))
    y[:500] += rng.uniform(100, 300, 500)
    losses = {"MSE": fl.MSE(), "Huber": fl.Huber(delta=0.1), "LogCosh": fl.LogCosh()}
    return {
        name: fl.RMSE()(signal(GRID), Network(1, seed).fit(x, y, gradient_of(loss)).predict(GRID))
        for name, loss in losses.items()
    }


def changing_variance(seed: int = 0) -> dict[str, float]:
    """Two outputs, a mean and a log variance, learn noise that grows sevenfold along x."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, 20_000)
    y = rng.normal(signal(x), noise_level(x))
    loss = fl.GaussianNLL(link="log")

    def gradient(y: Array, outputs: Array) -> Array:
        grad = np.empty_like(outputs)
        loss.value_and_grad(y, outputs[:, 0], outputs[:, 1], out=(grad[:, 0], grad[:, 1]))
        return grad

    network = Network(2, seed).fit(x, y, gradient)
    deviation = network.scale * np.exp(network.outputs(GRID)[:, 1] / 2)
    return {"error of the standard deviation, %": fl.MAPE()(noise_level(GRID), deviation)}


def interval(seed: int = 0) -> dict[str, float]:
    """Heads at 0.05 and 0.95 make a 90% interval, scored here on held-out data."""
    rng = np.random.default_rng(seed)
    x, x_new = rng.uniform(-2, 2, (2, 20_000))
    y, y_new = (rng.normal(signal(each), noise_level(each)) for each in (x, x_new))
    lower, upper = (
        Network(2, seed).fit(x, y, gradient_of(fl.Pinball([0.05, 0.95]))).predict(x_new).T
    )
    return {
        "coverage": fl.quantiles.coverage(y_new, lower, upper),
        "interval score": fl.quantiles.interval_score(y_new, lower, upper, alpha=0.1),
    }


def monotone(outputs: Array) -> Array:
    """The lowest head, then steps that softplus keeps positive."""
    return np.column_stack([outputs[:, 0], np.logaddexp(0, outputs[:, 1:])]).cumsum(axis=1)


def crossings(seed: int = 0) -> dict[str, float]:
    """Many heads on little data cross. The share of held-out rows where they do, by cure."""
    rng = np.random.default_rng(seed)
    x, x_new = rng.uniform(-2, 2, 60), rng.uniform(-2, 2, 5000)
    y = rng.normal(signal(x), noise_level(x))
    levels = np.linspace(0.05, 0.95, 10).tolist()
    plain, penalised = fl.Pinball(levels), fl.Pinball(levels, crossing_penalty=5.0)

    def through_monotone(y: Array, outputs: Array) -> Array:
        grad = plain.value_and_grad(y, monotone(outputs))[1]
        grad = grad[:, ::-1].cumsum(axis=1)[:, ::-1]
        grad[:, 1:] *= (1 + np.tanh(outputs[:, 1:] / 2)) / 2
        return np.asarray(grad)

    def trained(gradient: Gradient) -> Network:
        return Network(len(levels), seed).fit(x, y, gradient)

    free = trained(gradient_of(plain)).predict(x_new)
    heads = {
        "no cure": free,
        "sorted": fl.quantiles.uncross(free),
        "penalty": trained(gradient_of(penalised)).predict(x_new),
        "monotone": trained(through_monotone).predict(x_new, monotone),
    }
    return {name: fl.quantiles.crossing_rate(each) for name, each in heads.items()}


def main() -> dict[str, dict[str, float]]:
    results = {}
    for experiment in skewed_noise, corrupt_labels, changing_variance, interval, crossings:
        print(experiment.__doc__)
        results[experiment.__name__] = experiment()
        for name, figure in results[experiment.__name__].items():
            print(f"  {name:36}{figure:8.3f}")
    return results


if __name__ == "__main__":
    main()
