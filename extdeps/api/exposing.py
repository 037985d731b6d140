"""extdeps.expose."""

from extdeps import hook
from extdeps.build.formats import RUN_PATH
from extdeps.export.folder import Export
from extdeps.export.hook_files import home_variables, program_files, record_file
from extdeps.loading.library import with_needs
from extdeps.loading.options import LockLike, Options, read_lock_text
from extdeps.recipe.spec import SpecLike, parse_spec
from extdeps.session import Session
from extdeps.store.receipt import lease

_REMEDY = "Call `extdeps.expose` again."


def expose(
    *specs: SpecLike, install: bool = True, offline: bool = False, lock: LockLike = None
) -> None:
    """Lets the Python packages that this process imports from now on find those libraries.

    With no SPEC, it takes those of the lock file: `lock`, or else the nearest project's.
    """
    wanted = list(map(parse_spec, specs))
    held = read_lock_text(lock if lock or wanted else True)
    session = Session(Options("auto", offline, held, install))
    RUN_PATH.check([session.store.root])
    if held and not wanted:
        from extdeps.resolving.locking import open_lock

        wanted = list(open_lock(held, session.toolchain).specs)
    libraries = session.libraries(wanted)
    for library in with_needs(libraries):
        lease(library.entry)
    files = record_file(libraries, _REMEDY) | program_files(libraries, _REMEDY)
    folder = Export(libraries, session.store, lambda folder: files).publish()
    hook.attach(folder, **home_variables(libraries))
