# overlay PACKAGE==VERSION prints a folder that, first on PYTHONPATH, puts that version in the place of .venv's own.
overlay() {
    local folder="$PWD/.venv/versions/$1" packages=("$1")
    [[ $1 != pydantic-ai-slim==* ]] || packages+=("pydantic-graph==${1#*==}")
    [ -e "$folder/.whole" ] || .venv/bin/python -m pip install --quiet --no-deps --upgrade --target "$folder" "${packages[@]}" >&2 || return
    touch "$folder/.whole"
    echo "$folder"
}
