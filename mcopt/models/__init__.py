"""What predicts: frozen values made of plain arrays and names, on NumPy and SciPy alone.

Every fitted estimator keeps one as `predictor_`. Those in `PREDICTORS` are dataclasses whose
fields are all the state they have, and whose constructors check that the fields fit together.
"""

from .base import Classifier as Classifier
from .coded import CodePredictor as CodePredictor
from .coded import Decoder as Decoder
from .expansions import KernelCodePredictor as KernelCodePredictor
from .expansions import KernelPredictor as KernelPredictor
from .expansions import KernelRankPredictor as KernelRankPredictor
from .kernel import KernelFeatures as KernelFeatures
from .linear import LinearPredictor as LinearPredictor
from .linear import RankPredictor as RankPredictor
from .structured import CandidatePredictor as CandidatePredictor
from .structured import ChainPredictor as ChainPredictor

PREDICTORS: dict[str, type] = {
    "linear": LinearPredictor,
    "code": CodePredictor,
    "kernel": KernelFeatures,
    "rank": RankPredictor,
    "kernel_linear": KernelPredictor,
    "kernel_code": KernelCodePredictor,
    "kernel_rank": KernelRankPredictor,
    "candidates": CandidatePredictor,
    "chain": ChainPredictor,
}
