"""Precision-recall curves."""

from pathlib import Path
from typing import Any

from rs_core.errors import UserError
from rs_core.files import reporting_failure, written_whole
from s2a_jax.metrics import Curve

PLOT_SUFFIXES = (".png", ".jpg", ".svg", ".pdf")


def check_plot_target(path: Path) -> None:
    """Refuses an unknown ending, so that it is known before any work."""
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise UserError(f"Cannot plot to {path}. End it in one of {', '.join(PLOT_SUFFIXES)}.")


def plot_curves(curves: dict[str, Curve], report: dict[str, Any], path: Path) -> None:
    """Draws one line for each class; `report` is what `Report.as_json` returns."""
    from matplotlib.figure import Figure  # not pyplot, which would take over a notebook's state

    check_plot_target(path)
    figure = Figure(figsize=(9, 5.5), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.02))
    axes.set_title(f"mAP {report['mAP']:.4f}\n{report['rule']}", fontsize="medium")
    axes.grid(alpha=0.3)
    for index, (name, curve) in enumerate(curves.items()):
        label = f"{report['AP'][name]:.3f}  {name[:40]}"
        style = ("-", "--", ":")[index // 10 % 3]  # there are ten colours
        axes.plot(
            curve.recall, curve.precision, style, label=label, marker="." * (len(curve.recall) == 1)
        )
    legend = figure.legend(title="AP", loc="outside right upper", ncols=1 + len(curves) // 24)
    for text in legend.get_texts():
        text.set_parse_math(False)
    with reporting_failure(path), written_whole(path) as draft:
        figure.savefig(draft)
