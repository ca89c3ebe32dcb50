from .serving import ServedModel as ServedModel
from .serving import load_promoted as load_promoted
from .serving import promoted_version as promoted_version
