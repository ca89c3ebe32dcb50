import errno
import fcntl

import pytest

from fairmon import OperationalError
from fairmon.store.locks import LockHeldError, holding_lock
from fairmon.store.private import open_store


def test_a_lock_has_one_holder_at_a_time(tmp_path):
    with holding_lock(tmp_path / "a", 0), pytest.raises(LockHeldError), holding_lock(tmp_path / "a", 0):
        pass
    with holding_lock(tmp_path / "a", 0):
        assert (tmp_path / "a").exists()


def test_a_mount_without_locks_is_refused_and_no_marker_is_left_to_outlive_the_run(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    with monkeypatch.context() as mount:
        mount.setattr(fcntl, "flock", unsupported)
        with pytest.raises(OperationalError, match="without locks"), open_store(tmp_path, "m"):
            pass
    with open_store(tmp_path, "m") as store:
        assert store.setting("salt") is None
