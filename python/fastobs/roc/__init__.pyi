from .curves import Curve as Curve
from .curves import curve as curve
from .empirical import Auc as Auc
from .empirical import auc as auc
from .empirical import snr as snr
from .scorefiles import write_scores as write_scores
