#!/usr/bin/env bash
# usage: install.sh DIR [RELEASE...]
# Installs Node, a Python venv and the named releases into DIR, and skips what is already there.
# A release is OpenClaw's, such as 2026.9.5 or latest, or names its program: codex@latest, claude-code@2.1.358,
# hermes@latest. With no release, it installs all that the suites need. Needs micromamba and Python 3.11+.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: install.sh DIR [RELEASE...]}"
dir=$(cd "$1" && pwd)
shift

[ -x "$dir/node/bin/node" ] || micromamba create -q -y -p "$dir/node" -c conda-forge nodejs=24
export PATH="$dir/node/bin:$PATH"

# usage: install_program PROGRAM RELEASE FOLDER
install_program() {
    # A tag such as `latest` moves, so only a version can be skipped.
    [[ $2 == [0-9]* && -e $3/installed-$2 ]] && return
    case $1 in
    codex) npm install --no-audit --no-fund --prefix "$3" "@openai/codex@$2" ;;
    claude-code) npm install --no-audit --no-fund --prefix "$3" "@anthropic-ai/claude-code@$2" ;;
    hermes)
        local package=hermes-agent
        [ "$2" = latest ] || package+="==$2"
        [ -x "$3/bin/pip" ] || python3 -m venv "$3"
        "$3/bin/pip" install -q --upgrade "$package"
        ;;
    *) echo "install.sh: $1 is not codex, claude-code or hermes" >&2 && exit 2 ;;
    esac
    rm -f "$3"/installed-*
    touch "$3/installed-$2"
}

# usage: cache_plugin PACKAGE FOLDER
# OpenClaw trusts this plugin only if OpenClaw itself has installed it. A test has it do so offline, from this cache.
cache_plugin() {
    [ -e "$2/package-lock.json" ] && return
    npm view --cache "$2/cache" "$1" version
    npm install --cache "$2/cache" --ignore-scripts --legacy-peer-deps --no-audit --no-fund --prefix "$2" "$1"
    rm -r "$2/node_modules"
}

if [ $# = 0 ]; then
    set -- 2026.6.1 2026.9.2 2026.9.6
    install_program codex 0.177.4 "$dir/codex"
    install_program claude-code 2.1.358 "$dir/claude-code"
    install_program hermes 0.19.0 "$dir/hermes"
    cache_plugin @openclaw/codex@2026.9.5 "$dir/codex-plugin"
fi

for release in "$@"; do
    if [[ $release == *@* ]]; then
        install_program "${release%@*}" "${release#*@}" "$dir/$release"
        continue
    fi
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
