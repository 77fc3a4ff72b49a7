from .detection import Detectability as Detectability
from .detection import Detection as Detection
from .detection import detect as detect
from .targets import Target as Target
from .targets import find_inserts as find_inserts
from .targets import read_targets as read_targets
