"""A feed-forward network, with calibration losses and with group DRO (Hsu et al. 2023).

Fitting needs the torch extra. A fitted network is plain arrays, and predicts without it.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from fairmon.config.extras import require
from fairmon.errors import InputError
from fairmon.interventions.base import Intervention, TrainingRows
from fairmon.interventions.ceilings import NO_LIMIT, share_of_robust_model, tolerance_for
from fairmon.interventions.features import Design
from fairmon.interventions.trees import check_loss
from fairmon.metrics.arrays import Floats

if TYPE_CHECKING:
    from torch import Tensor

# The loss of a batch, given its logits, labels, weights and groups.
Loss = Callable[["Tensor", "Tensor", "Tensor", "Tensor"], "Tensor"]
_PATIENCE, _FEWEST_STEPS, _GROUP_STEP = 3, 16, 0.1


class _Network(Intervention):
    stage = "in-processing"
    hidden_units: int
    max_epochs: int
    learning_rate: float
    weight_decay: float
    batch_size: int

    def _train(self, rows: TrainingRows, group: Any, loss: Loss) -> None:
        import torch

        if min(self.hidden_units, self.max_epochs, self.batch_size) < 1 or self.learning_rate <= 0:
            raise InputError("hidden_units, max_epochs, batch_size and learning_rate must all be above 0.")
        self.design_ = Design.learn(rows.X)
        inputs = torch.from_numpy(self.design_.encode(rows.X))
        labels, weights = (torch.tensor(values, dtype=torch.float32) for values in (rows.labels, rows.weights))
        groups = torch.tensor(group)
        training, held_out = (torch.tensor(np.flatnonzero(mask)) for mask in (~rows.held_out, rows.held_out))
        batch_size = min(self.batch_size, max(len(training) // _FEWEST_STEPS, 16))
        generator = torch.Generator().manual_seed(rows.seed)
        layers = [
            ((torch.rand(n_in, n_out, generator=generator) * 2 - 1) / max(n_in, 1) ** 0.5, torch.zeros(n_out))
            for n_in, n_out in pairwise([inputs.shape[1], self.hidden_units, self.hidden_units, 1])
        ]
        parameters = [tensor.requires_grad_() for layer in layers for tensor in layer]
        optimiser = torch.optim.AdamW(parameters, self.learning_rate, weight_decay=self.weight_decay, fused=True)

        def batch_loss(batch: "Tensor") -> "Tensor":
            return loss(_forward(layers, inputs[batch]), labels[batch], weights[batch], groups[batch])

        best_loss, best_epoch = np.inf, -1
        for epoch in range(self.max_epochs):
            for batch in training[torch.randperm(len(training), generator=generator)].split(batch_size):
                optimiser.zero_grad()
                batch_loss(batch).backward()
                optimiser.step()
            with torch.no_grad():
                found = float(batch_loss(held_out))
            if found < best_loss:
                best_loss, best_epoch = found, epoch
                self.layers_ = [[tensor.detach().numpy().copy() for tensor in layer] for layer in layers]
            elif epoch - best_epoch >= _PATIENCE:
                break
        if best_epoch < 0:
            raise InputError("The network's loss is not finite. Lower learning_rate.")

    def _scores(self, X: Any) -> Floats:
        return np.asarray(expit(_forward(self.layers_, self.design_.encode(X).astype(np.float64))))


class PlainMLPClassifier(_Network):
    """Two hidden layers, with no group data. `loss` is "log", "brier", "focal" or "mmce"."""

    group_data = "none"

    def __init__(
        self,
        *,
        loss: str = "log",
        hidden_units: int = 64,
        max_epochs: int = 50,
        learning_rate: float = 3e-3,
        weight_decay: float = 0.01,
        batch_size: int = 512,
        random_state: int | None = None,
    ) -> None:
        self.loss = loss
        self.hidden_units = hidden_units
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.random_state = random_state

    @property
    def intervention(self) -> str:  # type: ignore[override]
        return f"{self.loss}_loss"

    def _fit(self, rows: TrainingRows) -> None:
        require("torch", type(self).__name__)
        check_loss(self.loss)

        def loss(logits: "Tensor", labels: "Tensor", weights: "Tensor", group: "Tensor") -> "Tensor":
            log_loss, scores = _log_loss(logits, labels), logits.sigmoid()
            if self.loss == "brier":
                return (weights * (labels - scores) ** 2).mean()
            if self.loss == "focal":
                return (weights * (labels - scores).abs() * log_loss).mean()
            penalty = squared_kce_by_group(scores, labels, weights, group, 1)[0] if self.loss == "mmce" else 0
            return (weights * log_loss).mean() + 4 * penalty

        self._train(rows, np.zeros(len(rows.labels), np.int64), loss)


class GroupRobustMLPClassifier(_Network):
    """Minimise log loss plus `strength` times the worst groups' squared MMCE.

    The result is blended with the plain network as far as needed to take no calibrated population past `tolerance`.
    That is by default the tolerance of fairmon's calibration check. `math.inf` lifts it, and gives the paper's method.
    """

    group_data = "training"
    intervention = "group_dro_mlp"

    def __init__(
        self,
        *,
        strength: float = 1.0,
        tolerance: float | None = None,
        hidden_units: int = 64,
        max_epochs: int = 50,
        learning_rate: float = 3e-3,
        weight_decay: float = 0.01,
        batch_size: int = 512,
        random_state: int | None = None,
    ) -> None:
        self.strength = strength
        self.tolerance = tolerance
        self.hidden_units = hidden_units
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.random_state = random_state

    def _fit(self, rows: TrainingRows) -> None:
        require("torch", type(self).__name__)
        import torch

        tolerance, emphasis = tolerance_for(rows, self.tolerance), torch.zeros(int(rows.groups[-1].max()) + 1)

        def loss(logits: "Tensor", labels: "Tensor", weights: "Tensor", group: "Tensor") -> "Tensor":
            errors = squared_kce_by_group(logits.sigmoid(), labels, weights, group, len(emphasis))
            if logits.requires_grad:
                emphasis.add_(_GROUP_STEP * errors.detach())
            return (weights * _log_loss(logits, labels)).mean() + self.strength * emphasis.softmax(0) @ errors

        self._train(rows, rows.groups[-1], loss)
        if tolerance < NO_LIMIT:
            robust, inputs = self.layers_, self.design_.encode(rows.X).astype(np.float64)
            self._train(rows, rows.groups[-1], lambda logits, y, weights, _: (weights * _log_loss(logits, y)).mean())
            share = share_of_robust_model(rows, _forward(self.layers_, inputs), _forward(robust, inputs), tolerance)
            self.layers_ = _side_by_side(self.layers_, robust, share)


def _side_by_side(left: Any, right: Any, share: float) -> list[list[Any]]:
    """One wider network, whose logits are a blend of two networks', with this share of the right one's."""
    first, middle, last = (list(zip(*layers, strict=True)) for layers in zip(left, right, strict=True))
    return [
        [np.hstack(first[0]), np.hstack(first[1])],
        [block_diag(*middle[0]), np.hstack(middle[1])],
        [np.vstack([(1 - share) * last[0][0], share * last[0][1]]), (1 - share) * last[1][0] + share * last[1][1]],
    ]


def _forward(layers: Any, values: Any) -> Any:
    """The logits, for tensors and arrays alike."""
    for weight, bias in layers[:-1]:
        values = (values @ weight + bias).clip(0)
    return (values @ layers[-1][0] + layers[-1][1])[:, 0]


def _log_loss(logits: "Tensor", labels: "Tensor") -> "Tensor":
    from torch.nn.functional import binary_cross_entropy_with_logits

    return binary_cross_entropy_with_logits(logits, labels, reduction="none")


def squared_kce_by_group(scores: "Tensor", labels: "Tensor", weights: "Tensor", group: "Tensor", size: int) -> "Tensor":
    """Each group's squared KCE without the pairs of a row with itself, which would only measure its smallness."""
    order = (group * 2 + scores.detach().double()).argsort()
    scores, labels, weights, group = scores[order], labels[order], weights[order], group[order]
    residual, zeros = weights * (labels - scores), scores.new_zeros(size)
    tilted = residual * scores.exp()
    per_group = zeros.index_add(0, group, tilted)
    earlier = tilted.cumsum(0) - tilted - (per_group.cumsum(0) - per_group)[group]
    pairs = zeros.index_add(0, group, 2 * earlier * residual * (-scores).exp())
    return pairs / zeros.index_add(0, group, weights).clamp(min=1e-12) ** 2
