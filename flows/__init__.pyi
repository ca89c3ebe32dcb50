from .audit import audit_flow as audit_flow
from .audit import retraining_flow as retraining_flow
from .server import prefect_server as prefect_server
from .tasks import CheckFailed as CheckFailed
from .tasks import audit_task as audit_task
