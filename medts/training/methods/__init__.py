"""The training methods by name."""

from medts.training.method import Method
from medts.training.methods.boundary_mean_teacher import BoundaryMeanTeacher
from medts.training.methods.cps import CrossPseudoSupervision
from medts.training.methods.fixmatch import FixMatch
from medts.training.methods.mean_teacher import MeanTeacher
from medts.training.methods.reco import ReCo
from medts.training.methods.st_plus_plus import StPlusPlus

METHODS: dict[str, type[Method]] = {
    "supervised": Method,
    "mean_teacher": MeanTeacher,
    "boundary_mean_teacher": BoundaryMeanTeacher,
    "fixmatch": FixMatch,
    "cps": CrossPseudoSupervision,
    "reco": ReCo,
    "st_plus_plus": StPlusPlus,
}
