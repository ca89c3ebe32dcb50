"""A feed-forward network with group DRO on calibration error (Hsu et al. 2023)."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairmon.extras import require
from fairmon.interventions.base import GroupRobustClassifier, TrainingRows

if TYPE_CHECKING:
    from torch import Tensor

_BATCH, _PATIENCE, _GROUP_STEP = 512, 5, 0.1


class GroupRobustMLPClassifier(GroupRobustClassifier):
    """Minimise log loss plus `strength` times the worst groups' kernel calibration error. Needs the torch extra."""

    intervention = "group_dro_mlp"

    def __init__(
        self,
        *,
        hidden_units: int = 64,
        max_epochs: int = 50,
        learning_rate: float = 3e-3,
        strength: float = 1.0,
        random_state: int | None = None,
    ) -> None:
        self.hidden_units = hidden_units
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.strength = strength
        self.random_state = random_state

    def _build(self, n_inputs: int) -> None:
        from torch import nn

        width = self.hidden_units
        layers = [nn.Linear(n_inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)]
        self.network_ = nn.Sequential(*layers, nn.Flatten(0))

    def _inputs(self, features: pd.DataFrame) -> NDArray[np.float32]:
        """Standardised numbers with a flag for each gap, and one column for each category."""
        numbers = (features.select_dtypes("number").to_numpy(np.float32) - self.scaling_[0]) / self.scaling_[1]
        indicators = [pd.get_dummies(column).to_numpy() for _, column in features.select_dtypes("category").items()]
        return np.hstack([np.nan_to_num(numbers).clip(-10, 10), np.isnan(numbers), *indicators], dtype=np.float32)

    def _fit(self, rows: TrainingRows) -> None:
        require("torch", type(self).__name__)
        import torch

        numbers = rows.features.select_dtypes("number")
        self.scaling_ = np.array([numbers.mean().fillna(0), numbers.std().replace(0, 1).fillna(1)], np.float32)
        inputs = torch.from_numpy(self._inputs(rows.features))
        labels, weights = (torch.tensor(values, dtype=torch.float32) for values in (rows.labels, rows.weights))
        group = torch.tensor(rows.groups[-1])
        training, held_out = (torch.tensor(np.flatnonzero(mask)) for mask in (~rows.held_out, rows.held_out))
        emphasis = torch.zeros(int(group.max()) + 1)

        def losses(batch: "Tensor") -> tuple["Tensor", "Tensor"]:
            logits, y, w = self.network_(inputs[batch]), labels[batch], weights[batch]
            log_loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, y, w)
            return log_loss, squared_kce_by_group(logits.sigmoid(), y, w, group[batch], len(emphasis))

        with torch.random.fork_rng():
            torch.manual_seed(rows.seed)
            self._build(inputs.shape[1])
            optimiser = torch.optim.Adam(self.network_.parameters(), self.learning_rate)
            best_loss, best_epoch, best_state = np.inf, 0, {}
            for epoch in range(self.max_epochs):
                for batch in training[torch.randperm(len(training))].split(_BATCH):
                    log_loss, errors = losses(batch)
                    emphasis += _GROUP_STEP * errors.detach()
                    optimiser.zero_grad()
                    (log_loss + self.strength * emphasis.softmax(0) @ errors).backward()
                    optimiser.step()
                with torch.no_grad():
                    log_loss, errors = losses(held_out)
                if (loss := float(log_loss + self.strength * emphasis.softmax(0) @ errors)) < best_loss:
                    best_loss, best_epoch = loss, epoch
                    best_state = {name: value.clone() for name, value in self.network_.state_dict().items()}
                elif epoch - best_epoch >= _PATIENCE:
                    break
        self.network_.load_state_dict(best_state)

    def _scores(self, features: pd.DataFrame) -> NDArray[np.floating[Any]]:
        import torch

        with torch.no_grad():
            return np.asarray(self.network_(torch.from_numpy(self._inputs(features))).sigmoid().numpy())

    def _write(self, path: Path) -> None:
        state = {name: value.tolist() for name, value in self.network_.state_dict().items()}
        path.write_text(json.dumps({"scaling": self.scaling_.tolist(), "state": state}), encoding="utf-8")

    def _read(self, path: Path) -> None:
        require("torch", type(self).__name__)
        import torch

        saved = json.loads(path.read_text(encoding="utf-8"))
        self.scaling_ = np.array(saved["scaling"], np.float32)
        self._build(len(saved["state"]["0.weight"][0]))
        self.network_.load_state_dict({name: torch.tensor(value) for name, value in saved["state"].items()})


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
