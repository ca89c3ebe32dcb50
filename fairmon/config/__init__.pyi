from .monitor import Monitor as Monitor
from .project import Project as Project
from .project import load_project as load_project
