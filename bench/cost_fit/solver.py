"""Least squares on log times, aimed at the choice within each shape."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import least_squares

from cost_fit.model import Floats, Mask, Model
from cost_fit.shapes import Shapes
from cost_fit.table import format_value

# A schedule's weight is its slowdown to minus this power.
FOCUS = 4
# An error in log time beyond this counts linearly, and not by its square.
OUTLIER = 0.05
# An error that a shape's schedules share counts for this much of one that tells them apart.
SHARED_ERROR = 0.3
# Moving a constant by a factor of e costs as much as this error throughout one shape.
PRIOR = 0.03
# A loss of 1% by a shape's pick costs as much as this error throughout the shape.
LOST_PICK = 0.02
# Of two schedules whose estimates differ by this share, the first is e times as likely a pick.
DOUBT = 0.01
# A timing that is further off counts for no more, since it may be an accident.
MOST_LOSS = 0.1
# The search ends at a step that lowers the cost by less than this share.
TOLERANCE = 1e-3
MOST_STEPS = 16


def soften(errors: Floats) -> Floats:
    """The soft L1 loss, as residuals. SciPy's own would soften the weights and the prior too."""
    damping: Floats = np.sqrt(2 / (1 + np.hypot(1, errors / OUTLIER)))
    return errors * damping


def weigh(shapes: Shapes, estimates: Floats) -> Floats:
    """A schedule matters if it is fast, or if the model takes it to be. Shapes count alike."""
    slowdowns = np.minimum(shapes.get_slowdowns(shapes.times), shapes.get_slowdowns(estimates))
    weights: Floats = slowdowns**-FOCUS
    return weights / shapes.spread(shapes.sum(weights))


def expect_losses(shapes: Shapes, estimates: Floats) -> Floats:
    """What each shape's pick loses, if picks were left a little to chance. So it has a slope."""
    odds = shapes.get_slowdowns(estimates) ** (-1 / DOUBT)
    losses = np.minimum(shapes.get_slowdowns(shapes.times) - 1, MOST_LOSS)
    return shapes.sum(odds * losses) / shapes.sum(odds)


def fit_estimator(
    model: Model,
    shapes: Shapes,
    wanted: Mask,
    prior: Mapping[str, float],
    start: Mapping[str, float],
    names: list[str],
) -> dict[str, float]:
    shapes = shapes.select(wanted)
    weights = weigh(shapes, model.estimate(prior, wanted))
    origin = np.array([prior[name] for name in names])

    # The unknowns are logarithms, so constants stay positive and units do not matter.
    def get_values(moves: Floats) -> dict[str, float]:
        return dict(zip(names, origin * np.exp(moves), strict=True))

    def get_residuals(moves: Floats) -> Floats:
        estimates = model.estimate({**prior, **get_values(moves)}, wanted)
        errors = np.log(estimates / shapes.times)
        shared = shapes.sum(weights * errors)
        own = np.sqrt(weights) * soften(errors - shapes.spread(shared))
        # The offset keeps the root's slope finite.
        picks = LOST_PICK * np.sqrt(100 * expect_losses(shapes, estimates) + 0.1)
        return np.concatenate([own, SHARED_ERROR * soften(shared), picks, PRIOR * moves])

    first = np.log([start[name] for name in names] / origin)
    # A step too far may overflow an estimate, and is then shortened.
    with np.errstate(all="ignore"):
        moves = least_squares(get_residuals, first, ftol=TOLERANCE, max_nfev=MOST_STEPS).x
    return {name: float(format_value(value)) for name, value in get_values(moves).items()}


def fit(
    model: Model,
    shapes: Shapes,
    wanted: Mask,
    prior: Mapping[str, float],
    start: Mapping[str, float],
) -> dict[str, float]:
    """Fits to the `wanted` rows, searching from `start`. Values are rounded as in the table."""
    values = dict(prior)
    for estimator in np.unique(model.estimators[wanted]):
        names = [name for name in model.constants if name.startswith(f"{estimator}.")]
        rows = wanted & (model.estimators == estimator)
        values |= fit_estimator(model, shapes, rows, prior, start, names)
    return values
