"""Whether a session's calls are recorded. Few are, so the recorder is imported only then."""

from typing import TYPE_CHECKING

from extdeps.session import Session

if TYPE_CHECKING:
    from extdeps.runtime.recording import Recorder


def recorder_for(session: Session) -> "Recorder | None":
    if not (path := session.settings.path("EXTDEPS_RECORD")):
        return None
    from extdeps.runtime.recording import Recorder

    return Recorder(path, session)
