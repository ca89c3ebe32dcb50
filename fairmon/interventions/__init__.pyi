from .artifacts import load_model as load_model
from .artifacts import save_model as save_model
from .booster import GroupRobustXGBClassifier as GroupRobustXGBClassifier
from .calibrated import CalibratedClassifier as CalibratedClassifier
from .calibrated import GroupCalibrator as GroupCalibrator
from .calibrated import GroupRobustCalibrator as GroupRobustCalibrator
from .external import LoggedScores as LoggedScores
from .external import as_classifier as as_classifier
from .multicalibration import MulticalibratedClassifier as MulticalibratedClassifier
from .network import GroupRobustMLPClassifier as GroupRobustMLPClassifier
from .network import PlainMLPClassifier as PlainMLPClassifier
from .preprocessing import GroupFeatureClassifier as GroupFeatureClassifier
from .preprocessing import ReweighedClassifier as ReweighedClassifier
from .recipes import GROUP_DATA as GROUP_DATA
from .recipes import METHODS as METHODS
from .recipes import Method as Method
from .recipes import allowed as allowed
from .recipes import build as build
from .scorers import worst_group_ecce as worst_group_ecce
from .scorers import worst_group_scorer as worst_group_scorer
from .thresholds import GroupThresholdClassifier as GroupThresholdClassifier
from .trees import BrierHeuristicXGBClassifier as BrierHeuristicXGBClassifier
from .trees import PlainXGBClassifier as PlainXGBClassifier
from .tuning import AccuracyTunedClassifier as AccuracyTunedClassifier
from .tuning import WorstGroupTunedClassifier as WorstGroupTunedClassifier

__all__: list[str]
