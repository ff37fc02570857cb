# Each child of the demo's live swarm runs this. $1 is the demo's process id; a child ends when that does.
demo=$1
call() { "$UNSTRAND_BIN" --config /dev/null call "$@" >/dev/null; }
work() {
    step=0
    while [ "$step" -lt "$1" ]; do
        kill -0 "$demo" 2>/dev/null || exit 1
        step=$((step + 1))
        echo "$UNSTRAND_LABEL: $2 $step of $1" >&2
        sleep 1
    done
}

input=$(cat)
case "$UNSTRAND_TURN:$UNSTRAND_LABEL" in
1:changelog)
    work 2 "planning, step"
    for part in features fixes upgrading; do
        call sessions_spawn "{\"task\": \"Draft the $part section.\", \"label\": \"$part\"}"
    done
    call sessions_yield '{"message": "Waiting for the three sections."}'
    ;;
*:changelog)
    work 3 "merging, step"
    echo "The changelog is ready, from $(echo "$input" | grep -c '"kind":"completion"') sections."
    ;;
*:features) work 4 "reading commit" && echo "Two features: saved filters, and CSV export." ;;
*:fixes) work 9 "reading commit" && echo "Five fixes, one of them to a crash at start." ;;
*:upgrading) work 15 "reading commit" && echo "No migration is needed." ;;
*:lint-docs)
    work 5 "checking page"
    # On OpenClaw 2026.9.2 this strands the parent. Here it is admitted.
    call sessions_yield '{"message": "Three broken links, all in the install page."}'
    ;;
*:tail-logs)
    echo "No errors in the log so far."
    work 120 "waiting for more, second"
    ;;
*) work 8 "checking file" && echo "No findings in ${UNSTRAND_LABEL#lint-}." ;;
esac
