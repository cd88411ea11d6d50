# Sourced by `run` and `lint`: installs the pinned Python packages and puts them on PATH.

interop=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=$(cd "$interop/../.." && pwd)
export FLOEGATE_CACHE=${FLOEGATE_CACHE:-$HOME/.cache/floegate}
venv=$FLOEGATE_CACHE/interop/python-$(sha256sum <"$interop/requirements.txt" | cut -c1-10)

mkdir -p "$FLOEGATE_CACHE/interop"
{
    # Two first runs at once would each clear the other's environment.
    flock 9
    if [[ ! -e $venv/.complete ]]; then
        echo "installing Python packages"
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check "$(grep '^uv==' "$interop/requirements.txt")"
        "$venv/bin/uv" pip install --quiet --compile-bytecode --python "$venv" --requirement "$interop/requirements.txt"
        touch "$venv/.complete"
    fi
} 9>"$venv.lock"

export PATH=$venv/bin:$PATH PYTHONPATH=$interop
