name: Set up native libraries
description: Installs libraries with extdeps, caches its store, and exports their environment.

inputs:
  libraries:
    description: SPECs, separated by spaces or lines. If empty, the project's extdeps.lock is used.
    default: ""
  source:
    description: auto, download or system, as in `extdeps install --source`.
    default: auto
  working-directory:
    description: The folder of the lock file, where the paths of recipes start too.
    default: .
  python:
    description: The Python, 3.11 or later, that extdeps is installed into if there is room.
    default: python3
  cache:
    description: Whether to keep the store between runs, true or false.
    default: "true"

outputs:
  store:
    description: The store's folder.
    value: ${{ steps.store.outputs.folder }}
  cache-hit:
    description: Whether the store came from the cache.
    value: ${{ steps.cache.outputs.cache-hit }}

# Inputs reach the scripts as variables, so that they stay text whatever they hold.
runs:
  using: composite
  steps:
    - name: Install extdeps
      id: install
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        pip=(-m pip --disable-pip-version-check)
        # Holding each installed package to its version keeps pip from changing any.
        installed=$(mktemp)
        "$PYTHON" "${pip[@]}" list --format freeze >"$installed"
        if grep -q '^extdeps==' "$installed" ||
          ! "$PYTHON" "${pip[@]}" install --quiet --constraint "$installed" "$GITHUB_ACTION_PATH"; then
          own=$(mktemp -d -p "${RUNNER_TEMP:-/tmp}")
          echo "::notice::extdeps cannot be installed without changing this Python's packages," \
            "so it gets an environment of its own. Its command works, but Python cannot import it."
          "$PYTHON" -m venv "$own/venv"
          PYTHON=$own/venv/bin/python
          "$PYTHON" "${pip[@]}" install --quiet "$GITHUB_ACTION_PATH"
          mkdir "$own/bin"
          ln -s "$own/venv/bin/extdeps" "$own/bin"
          echo "$own/bin" >>"$GITHUB_PATH"
        fi
        echo "python=$PYTHON" >>"$GITHUB_OUTPUT"

    - name: Find the store and its cache key
      id: store
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        LIBRARIES: ${{ inputs.libraries }}
        SOURCE: ${{ inputs.source }}
        OWN_RECIPES: |
          import sys
          from extdeps.cli.common import open_session
          from extdeps.commands.planning import catalogue_of
          from extdeps.loading.options import Options
          from extdeps.recipe.catalogue import SHIPPED
          session, specs = open_session(sys.argv[1:], Options())
          catalogue = catalogue_of(session)
          for spec in specs:
              for file in catalogue.with_needs(catalogue.find(spec)):
                  if not (file.recipe.is_generated or file.path.startswith(SHIPPED)):
                      print(file.folder, end="\0")
      run: |
        folder=$("$PYTHON" -P -c 'from extdeps.settings import Settings; print(Settings().home)')
        if [[ $folder == *[$'\n\r']* ]]; then
          echo "error: \$GITHUB_OUTPUT cannot hold a line break, and EXTDEPS_HOME has one" >&2
          exit 1
        fi
        digests() {
          find "$@" -type f -not -name '*.pyc' -print0 | LC_ALL=C sort -z | xargs -0r sha256sum
        }
        read -r -d '' -a specs <<<"$LIBRARIES" || true
        family=$({
          printf '%s\n' "$SOURCE" "${EXTDEPS_CUDA-}" "${EXTDEPS_CUDA_ARCHS-}"
          ${CXX:-g++} --version || true
        } | sha256sum)
        key=$({
          printf '%s\n' "${specs[@]}"
          (cd "$GITHUB_ACTION_PATH" && digests extdeps recipes)
          [[ ! -f extdeps.lock ]] || digests extdeps.lock
          # The next step reports a SPEC or a lock file that is wrong.
          while IFS= read -r -d '' recipe; do
            (cd "$recipe" && digests .)
          done < <("$PYTHON" -P -c "$OWN_RECIPES" "${specs[@]}" 2>/dev/null)
        } | sha256sum)
        family=extdeps-$(uname -m)-${family:0:16}-
        printf '%s\n' "folder=$folder" "family=$family" "key=$family${key%% *}" >>"$GITHUB_OUTPUT"
        echo "EXTDEPS_CACHED_STORE=$folder" >>"$GITHUB_ENV"

    - name: Cache the store
      id: cache
      if: inputs.cache == 'true'
      uses: actions/cache@v4
      with:
        # Read again for saving, when a nested action has lost its steps' outputs and its inputs.
        path: ${{ env.EXTDEPS_CACHED_STORE }}
        key: ${{ steps.store.outputs.key }}
        restore-keys: ${{ steps.store.outputs.family }}

    - name: Install the libraries and export their environment
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        LIBRARIES: ${{ inputs.libraries }}
        SOURCE: ${{ inputs.source }}
      run: |
        read -r -d '' -a specs <<<"$LIBRARIES" || true
        "$PYTHON" -P -m extdeps install --source "$SOURCE" -- "${specs[@]}"
        "$PYTHON" -P -m extdeps env --github --source "$SOURCE" -- "${specs[@]}"
