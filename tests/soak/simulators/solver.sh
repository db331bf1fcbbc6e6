#!/bin/sh
# A solver of y = 3x + z with a fault that follows from the run's id. 111 is never the answer.
# Arguments: json or pattern, the seconds that it works, x, z.
style=$1
echo "$DOE_RUN_ID" >> ../calls
report() {
    if [ "$style" = json ]; then echo "{\"y\": $1}"; else printf 'CL = %s\n42 iterations\n' "$1"; fi
}
# Like many solvers, it answers a request to stop by reporting where it has got to.
trap 'report 111.0; exit 0' TERM
mkdir -p case
awk "BEGIN { printf \"%.16E\", 3 * $3 + $4 }" > case/field.dat
report 111.0
sleep 600 &
sleep "$2" &
wait $! || exit
y=$(cat case/field.dat)
case $((DOE_RUN_ID % 16)) in
    1) report "$(echo "$y" | tr E D)" ;;
    2) report nan ;;
    3) report "$y" | tr '"' "'" ;;
    4) [ -z "$NO_SHARED_DISK" ] && mkdir "../died.$DOE_RUN_ID" && kill -KILL $$; report "$y" ;;
    5) report '*****' ;;
    6) while sleep 0.01; do echo still here; done & report "$y" ;;
    7 | 11)
        if [ -e ../small-disk ] && mkdir "../filled.$DOE_RUN_ID"; then
            cat /dev/zero > scratch
            seq 5000
            report "$y"
            rm -f scratch
        else
            report "$y"
        fi
        exit 0 ;;
    8) if [ "$style" = json ]; then printf '{"y": 2'; else report ''; fi ;;
    15) sleep 600 ;;
    *) report "$y" ;;
esac
