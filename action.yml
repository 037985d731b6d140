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
    description: The Python, 3.11 or later, that extdeps is installed into.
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
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

    - name: Find the store and its cache key
      id: store
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        LIBRARIES: ${{ inputs.libraries }}
        SOURCE: ${{ inputs.source }}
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
        key=$({
          printf '%s\n' "${specs[@]}" "$SOURCE" "${EXTDEPS_CUDA-}" "${EXTDEPS_CUDA_ARCHS-}"
          ${CXX:-g++} --version || true
          (cd "$GITHUB_ACTION_PATH" && digests extdeps recipes)
          for path in extdeps.lock "${specs[@]}"; do
            if [[ -e $path && $path == @(*/*|*.toml|*.lock) ]]; then
              digests "$(realpath -- "$path")"
            fi
          done
        } | sha256sum)
        printf '%s\n' "folder=$folder" "key=extdeps-$(uname -m)-${key%% *}" >>"$GITHUB_OUTPUT"

    - name: Cache the store
      id: cache
      if: inputs.cache == 'true'
      uses: actions/cache@v4
      with:
        path: ${{ steps.store.outputs.folder }}
        key: ${{ steps.store.outputs.key }}

    - name: Install the libraries and export their environment
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        LIBRARIES: ${{ inputs.libraries }}
        SOURCE: ${{ inputs.source }}
      run: |
        read -r -d '' -a specs <<<"$LIBRARIES" || true
        "$PYTHON" -P -m extdeps install --source "$SOURCE" -- "${specs[@]}"
        "$PYTHON" -P -m extdeps env --github --source "$SOURCE" -- "${specs[@]}"
