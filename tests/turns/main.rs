//! The chart's installers take turns on a real API server, with the chart's own rights. The nodes
//! are folders, which `stand-in` brings to life. The chart is applied as Argo CD does it: from
//! `helm template`, and without its Lease.

mod failing;
mod fleet;
#[path = "../harness/mod.rs"]
mod harness;
mod joining;
mod node;
mod queueing;

use fleet::Fleet;
use harness::steps;

#[test]
fn installers_take_turns() {
    let fleet = Fleet::start();
    steps!(fleet.with_logs_cleared();
        queueing::nodes_that_start_together_install_one_at_a_time,
        queueing::the_chart_shows_no_drift,
        queueing::nodes_that_need_no_change_do_not_queue,
        failing::a_mistake_in_the_values_changes_no_node,
        failing::one_failure_stops_the_rest_until_an_operator_resumes,
        failing::new_values_are_tried_first_on_the_node_that_failed,
        failing::a_node_that_still_has_the_failed_values_waits,
        queueing::an_install_outlives_its_pod_and_keeps_the_turn,
        failing::a_node_that_dies_in_its_turn_stops_the_rest,
        queueing::a_node_that_is_deleted_in_its_turn_holds_nobody_up,
        queueing::after_the_first_node_several_go_at_once,
        failing::a_daemon_that_goes_down_after_its_turn_stops_the_rest,
        queueing::a_kubelet_that_has_lost_our_flags_is_repaired,
        joining::the_taint_stays_until_the_kubelet_comes_through,
        joining::a_new_node_does_not_queue,
        failing::a_node_that_cannot_be_installed_holds_nobody_up,
        failing::absent_uninstalls_even_when_the_rollout_is_stopped,
    );
}
