#!/usr/bin/env bash
# usage: install.sh DIR [RELEASE...]
# Installs Node, a Python venv and the named OpenClaw releases into DIR, and skips what is already there.
# With no release, it installs all that the suites need, including Claude Code. Needs micromamba and Python 3.11+.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: install.sh DIR [RELEASE...]}"
dir=$(cd "$1" && pwd)
shift

[ -x "$dir/node/bin/node" ] || micromamba create -q -y -p "$dir/node" -c conda-forge nodejs=24
export PATH="$dir/node/bin:$PATH"

if [ $# = 0 ]; then
    set -- 2026.6.1 2026.9.2 2026.9.6
    [ -x "$dir/claude-code/node_modules/.bin/claude" ] ||
        npm install --no-audit --no-fund --prefix "$dir/claude-code" @anthropic-ai/claude-code@2.1.358
fi

for release in "$@"; do
    if [[ $release != [0-9]* ]]; then
        # A tag such as `latest` moves, so it becomes a link to the version that it names today.
        version=$(npm view "openclaw@$release" version)
        mkdir -p "$dir/apps"
        ln -sfn "$version" "$dir/apps/$release"
        release=$version
    fi
    app=$dir/apps/$release
    [ -e "$app/package-lock.json" ] ||
        npm install --ignore-scripts --no-audit --no-fund --prefix "$app" "openclaw@$release"
    # The first start finishes the install. It runs now, so that two gateways cannot race to do it.
    HOME=$app node "$app/node_modules/openclaw/openclaw.mjs" --version
done

[ -x "$dir/venv/bin/pip" ] || python3 -m venv "$dir/venv"
"$dir/venv/bin/pip" install -q -r "$here/requirements.txt"
