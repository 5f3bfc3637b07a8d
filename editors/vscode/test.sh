#!/usr/bin/env bash
# Usage: editors/vscode/test.sh
# Lints, packages and tests the extension. FLAN_BIN is the folder with flan and flan-lsp, by default target/debug.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)
FLAN_BIN=$(realpath -m "${FLAN_BIN:-$root/target/debug}")
cd "$here"

"$root/scripts/need" chromium procps

# Debian has no code-server, and its Node is too old for the build tools. conda-forge's package brings both.
version=4.114.0
tools=$root/.tools/code-server-$version
if [[ ! -e $tools/installed ]]; then
    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "These tests install code-server from conda-forge: put micromamba, mamba or conda on PATH." >&2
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
CODE_SERVER=$tools/share/code-server/out/node/entry.js
CHROMIUM=$(command -v chromium)
export FLAN_BIN CODE_SERVER CHROMIUM

if ! cmp -s package-lock.json node_modules/installed.json; then
    npm ci --ignore-scripts --no-audit --no-fund
    cp package-lock.json node_modules/installed.json
fi
rm -rf out
npm run --silent check
npm run --silent package

node --test --test-concurrency=1 --test-reporter=spec out/test/*.test.js out/test/*.e2e.js
