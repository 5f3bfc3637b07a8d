#!/usr/bin/env bash
# Usage: editors/vscode/with-tools.sh COMMAND...
# Runs a command in this folder, with Node, code-server and the extension's dependencies installed.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

# Debian has no code-server, and its Node is too old for the build tools. conda-forge's package brings both.
version=4.114.0
tools=$(realpath ../..)/.tools/code-server-$version
if [[ ! -e $tools/installed ]]; then
    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "The extension's tools come from conda-forge: put micromamba, mamba or conda on PATH." >&2
        exit 1
    fi
    rm -rf "$tools"
    "$conda" create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge "code-server=$version"
    touch "$tools/installed"
fi

# Only Node goes on PATH: the package's other programs would shadow the system's.
mkdir -p "$tools/node-only"
ln -sf ../bin/node ../bin/npm "$tools/node-only/"
PATH=$tools/node-only:$PATH
export CODE_SERVER=$tools/share/code-server/out/node/entry.js

if ! cmp -s package-lock.json node_modules/installed.json; then
    npm ci --ignore-scripts --no-audit --no-fund
    cp package-lock.json node_modules/installed.json
fi
exec "$@"
