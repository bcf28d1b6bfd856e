#!/bin/bash
# The sbatch script of docs/ledger.md on a one-node Slurm, in a network namespace of its own. It is
# cancelled, requeued and runs out of time. No job may fail for that, or succeed twice. Needs root.
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/scripts/postgres.sh
. "$source/tests/scripts/postgres.sh"
[ "$(id -u)" = 0 ] && have_postgres || exit 77
PATH=$PATH:/usr/sbin
if ! hash munged slurmctld slurmd sbatch 2>/dev/null; then
    command -v apt-get >/dev/null || exit 77
    echo 'Installing slurm-wlm munge'
    apt-get update -qq &&
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends slurm-wlm munge || exit
fi

namespace=weir-$$-slurm cluster=$scratch/slurm daemons=()
rows=300
export quick=10
cpus=$(($(nproc) < 8 ? $(nproc) : 8)) # the manual asks for 8, but weir takes no more than there are
unset "${!SLURM_@}" "${!SBATCH_@}" "${!SCANCEL_@}" "${!SQUEUE_@}" "${!PG@}"
export SLURM_CONF=$cluster/slurm.conf PGHOST=$pg_dir PGUSER=weir
ledger=postgresql:///sweeps

slurm() { ip netns exec "$namespace" "$@"; }
queue_is_empty() { local left && left=$(slurm squeue -h) && [ -z "$left" ]; }
empty_queue() { slurm scancel --user root && eventually queue_is_empty; }
node_is_idle() { [ "$(slurm sinfo -h -o %t)" = idle ]; }

slurm_stop() {
    [ ${#daemons[@]} != 0 ] || return 0
    [ -z "${started-}" ] || empty_queue # jobs would outlive slurmd
    kill "${daemons[@]}"
    wait "${daemons[@]}"
}
trap 'slurm_stop; clean_up; ip netns delete "$namespace"' EXIT

# With a session of its own, it is still there after Ctrl-C to end the jobs.
daemon() {
    setsid ip netns exec "$namespace" "$@" >"$cluster/$1.log" 2>&1 </dev/null &
    daemons+=($!)
}

slurm_start() {
    mkdir -m 755 "$cluster" "$cluster/state" "$cluster/spool"
    # linuxproc needs no cgroups, and signals weir's children before weir.
    # A requeued job waits for cred_expire, which is two minutes by default.
    cat >"$SLURM_CONF" <<END
ClusterName=weir
SlurmctldHost=$(hostname -s)(10.77.0.1)
SlurmUser=root
AuthInfo=socket=$cluster/munge.socket,cred_expire=5
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=node NodeAddr=10.77.0.1 CPUs=16
PartitionName=main Nodes=node Default=YES
END
    echo CgroupPlugin=cgroup/v1 >"$cluster/cgroup.conf" # unused, but slurmd fails if it has to guess
    (umask 77 && head -c 128 /dev/urandom >"$cluster/munge.key")
    daemon munged --foreground --socket "$cluster/munge.socket" --key-file "$cluster/munge.key" \
        --pid-file "$cluster/munge.pid" --seed-file "$cluster/munge.seed"
    eventually test -S "$cluster/munge.socket" || return
    daemon slurmctld -D
    eventually grep -q 'Running as primary' "$cluster/slurmctld.log" || return
    daemon slurmd -D -N node
    eventually grep -q 'slurmd started' "$cluster/slurmd.log" || return
    eventually node_is_idle && started=1
}

ip netns add "$namespace" || exit
ip -n "$namespace" link set lo up
ip -n "$namespace" address add 10.77.0.1/32 dev lo # with only 127.0.0.1, Slurm's getaddrinfo fails
pg_enter="ip netns exec $namespace" postgres_start 'fsync = off'
slurm_start || {
    tail "$cluster"/*.log
    exit 1
}

prepare() {
    empty_queue
    slurm scontrol update PartitionName=main State=UP
    "$pg_bin/dropdb" --if-exists sweeps
    "$pg_bin/createdb" sweeps
    sed -n "/^cat > sweep.sbatch <<'END'$/,/^END$/p" "$source/docs/ledger.md" | sed '1d;$d' >sweep.sbatch
    { echo lr && seq $rows; } >configs.csv
    # A job locks the lowest free slot of its task. While there is a file "hold", all but the first
    # jobs wait for a signal, and then exit 1, die of it, or pass on the status of a child that did.
    cat >train <<'END'
#!/bin/bash
echo $2 >>started
for ((slot = 1; ; slot++)); do
    exec 9>slots/$SLURM_ARRAY_TASK_ID.$slot
    ! flock -n 9 || break
done
if [ $2 -gt $quick ] && [ -e hold ]; then
    [ $(($2 % 3)) != 0 ] || trap 'exit 1' TERM
    echo $2 $$ >>held
    [ $(($2 % 3)) != 1 ] || exec sleep 600
    sleep 600 9>&-
    exit
fi
echo $2 $$ | tee -a printed
END
    mkdir slots
    chmod +x train
    touch hold
}

submit() { slurm sbatch --parsable --array=1-2 "$@" sweep.sbatch; }
count() { weir status --json $ledger | jq -r "[$1] | join(\" \")"; }
counts_are() { [ "$(count "$1")" = "$2" ]; }
in_state() { weir results --json $ledger | jq -r "select(.state == \"$1\") | $2" | sort -n; }
tasks() { slurm squeue -h --array --states all --jobs "$job" -o "$1" | xargs; }
tasks_are() { [ "$(tasks %T)" = "$1 $1" ]; }

# start_sweep JOBS_AT_ONCE OPTION...: returns when both tasks are full of held jobs.
start_sweep() {
    width=$1
    shift
    job=$(submit "$@")
    eventually has_lines $((2 * width)) held
    eventually counts_are '.succeeded, .runners' "$quick 2"
}

check_cut_short() {
    local pid
    same "$(cd slots && echo *)" "$(seq -s' ' -f 1.%g "$width") $(seq -s' ' -f 2.%g "$width")"
    while read -r _ pid; do is_gone "$pid"; done <held
    same "$(count '.succeeded, .failed, .running, .runners')" "$quick 0 0 0"
    same "$(in_state succeeded .lr)" "$(seq $quick)"
    # A slot can be refilled between its job's signal and weir's, so more may be cut short than were held.
    in_state 'cut short' .lr >cut-short
    same "$(cut -d' ' -f1 held | grep -vxFf cut-short)" ''
    same "$(count .cut_short)" "$(wc -l <cut-short)"
    rm hold
    : >started
}

check_complete() {
    eventually queue_is_empty
    same "$(count '.total, .succeeded')" "$rows $rows"
    same "$(weir results --json $ledger | jq -r .lr | sort -n)" "$(seq $rows)"
    same "$(in_state succeeded '.output | rtrimstr("\n")')" "$(sort -n printed)"
    same "$(sort -n started)" "$(seq $((quick + 1)) $rows)"
}

test_scancel() {
    prepare
    start_sweep $cpus
    slurm scancel "$job"
    eventually tasks_are CANCELLED
    check_cut_short
    job=$(submit)
    check_complete
}

test_requeue() {
    prepare
    start_sweep $cpus
    slurm scontrol update PartitionName=main State=DOWN # to see the ledger between the two runs
    slurm scontrol requeue "$job"
    eventually tasks_are PENDING
    check_cut_short
    slurm scontrol update PartitionName=main State=UP
    check_complete
}

test_time_limit() {
    prepare
    start_sweep $cpus --time=10
    # Lowered only now, so that the warning cannot come before the jobs. Slurm looks every 30 s.
    slurm scontrol update JobId="$job" TimeLimit=1
    eventually queue_is_empty
    same "$(tasks %T)" 'FAILED FAILED' # by the warning; the limit itself would give TIMEOUT
    check_cut_short
    job=$(submit)
    check_complete
}

# Slurm binds nothing here, so only its variables can keep weir from using every CPU.
runs_one_at_a_time() {
    start_sweep 1 "$@"
    slurm scancel "$job"
    eventually tasks_are CANCELLED
    check_cut_short
}

test_cpus_per_task() {
    prepare
    runs_one_at_a_time --ntasks=4 --cpus-per-task=1
}

test_cpus_on_node() {
    prepare
    sed -i 's/ --cpus-per-task=[0-9]*//' sweep.sbatch
    runs_one_at_a_time --ntasks=1
}

run_tests test_
conclude
