from .detection import detect as detect
from .results import Detectability as Detectability
from .results import Detection as Detection
from .study import run_scan_study as run_scan_study
from .targets import Target as Target
from .targets import find_inserts as find_inserts
from .targets import read_targets as read_targets
