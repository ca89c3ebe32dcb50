"""A retraining in plain words."""

from typing import Any

from fairmon.terminal import plural


def describe_model(model: dict[str, Any]) -> list[str]:
    def worst(side: str) -> str:
        ecce, group, noise = (model[f"worst_{name}_{side}"] for name in ("ecce", "group", "noise"))
        return f"{ecce:.4f} ({group}; noise {noise:.4f})"

    return [
        f"Model v{model['version']} ({model['intervention']}): {model['status']}, gate {model['gate']}. "
        f"{model['reason']}",
        f"On {plural(model['n_judged'], 'later row')} that neither model saw, worst-group ECCE goes from "
        f"{worst('before')} to {worst('after')}, and accuracy from {model['accuracy_before']:.1%} to "
        f"{model['accuracy_after']:.1%}.",
        f"Saved as {model['artifact']}",
    ]
