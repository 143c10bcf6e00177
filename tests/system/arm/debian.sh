# Sourced. Downloads Debian's arm64 packages through lists of its own, so the machine's dpkg never hears of them.

cache=$PWD/.ci/cache/arm
mkdir -p "$cache"
work=$(mktemp -d "$cache/work.XXXXXX")
trap 'rm -rf "$work"' EXIT

# The apt commands that follow see this release, on the mirror that this machine uses.
use_release() {
    local mirror
    mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
        awk '$1 == "bookworm" && $2 == "main" && !seen++ { print $3 }')
    [ -n "$mirror" ] || { echo "no Debian 12 among this machine's apt sources" >&2; exit 1; }
    mkdir -p "$work"/apt/{lists/partial,cache,none}
    : > "$work/apt/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" > "$work/apt/sources.list"
    apt_options=(
        -o "Dir::Etc::SourceList=$work/apt/sources.list" -o "Dir::Etc::SourceParts=$work/apt/none"
        -o "Dir::State::Lists=$work/apt/lists" -o "Dir::State::status=$work/apt/status" -o "Dir::Cache=$work/apt/cache"
        -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
        -o Acquire::Languages=none -o Acquire::Retries=3
    )
    apt-get "${apt_options[@]}" -qq --error-on=any update
}

# unpack FOLDER PACKAGE...
unpack() {
    local folder=$1 debs deb
    shift
    debs=$(mktemp -d "$work/debs.XXXXXX")
    (cd "$debs" && apt-get "${apt_options[@]}" -qq download "$@")
    for deb in "$debs"/*.deb; do
        dpkg-deb -x "$deb" "$folder"
    done
}
