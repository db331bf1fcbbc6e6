"""The built-in plugins. They reach the engine through the same entry point and hooks as any other package."""

from collections.abc import Sequence

from doe_engine.plugin import CriterionPlugin, FieldPlugin, SurrogatePlugin, hookimpl
from doe_plugins.criteria.auto import AutoCriterion
from doe_plugins.criteria.contour import Contour
from doe_plugins.criteria.gradient_variance import GradientVariance
from doe_plugins.criteria.improvement import ExpectedImprovement
from doe_plugins.criteria.imse import Imse
from doe_plugins.criteria.match import Match
from doe_plugins.criteria.minimize import Minimize
from doe_plugins.criteria.probability import Probability
from doe_plugins.criteria.variance import Variance
from doe_plugins.fields.auto import AutoField
from doe_plugins.fields.components import Components
from doe_plugins.fields.joint import Joint
from doe_plugins.fields.members import Members
from doe_plugins.fields.registered import Registered
from doe_plugins.surrogates.auto import AutoSurrogate
from doe_plugins.surrogates.cokriging import Cokriging
from doe_plugins.surrogates.combination import Combination
from doe_plugins.surrogates.fronts import Fronts
from doe_plugins.surrogates.gated import Gated
from doe_plugins.surrogates.mixture import Mixture
from doe_plugins.surrogates.stationary import Stationary
from doe_plugins.surrogates.warped import Warped


@hookimpl
def doe_surrogates() -> Sequence[type[SurrogatePlugin]]:
    return [AutoSurrogate, Stationary, Warped, Combination, Fronts, Cokriging, Mixture, Gated]


@hookimpl
def doe_fields() -> Sequence[type[FieldPlugin]]:
    return [AutoField, Components, Members, Registered, Joint]


@hookimpl
def doe_criteria() -> Sequence[type[CriterionPlugin]]:
    return [
        AutoCriterion,
        Imse,
        Variance,
        GradientVariance,
        Contour,
        Minimize,
        ExpectedImprovement,
        Probability,
        Match,
    ]
