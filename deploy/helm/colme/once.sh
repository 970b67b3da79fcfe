# Runs one process of an experiment. A StatefulSet starts again whatever ends, so this stays when
# its work is over, and the results can be copied out.

# On SIGTERM colme would end the experiment early. It is killed with this shell instead, and the Pod
# that replaces this one carries on from the volume.
trap 'exit 0' TERM

if [ ! -e "$OVER" ] && [ ! -e "${COLME_OUT:-}/summary.json" ]; then
    colme "$@" &
    wait $!
    status=$?
    # 3 is a run that ended, but lost nodes.
    case $status in 0 | 3) ;; *) exit $status ;; esac
fi
touch "$OVER"
echo "The experiment is over. This Pod stays until the next upgrade or uninstall."
sleep infinity &
wait
