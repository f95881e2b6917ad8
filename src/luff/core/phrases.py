"""The words that Luff itself says to the model."""

from msgspec import Struct


class Phrases(Struct, frozen=True, forbid_unknown_fields=True):
    """`prompts/phrases.toml` has the text of each, and says when it is used."""

    steer: str
    steer_instruction: str
    written_before: str
    data: str
    excerpt: str
    carry_on: str
    output_limit: str
    begin_again: str
    try_again: str
    jobs_will_stop: str
    mode_changed: str
    repeating: str
    held: str
    held_after_denial: str
    held_calls: str
    not_held: str
    suspended_aside: str
    suspended: str
    moved_aside: str
    in_background: str
    stopped_waiting: str
    job_report: str
    denied: str
    interrupted: str
    not_run: str
    outcome_unknown: str
    side_question: str
    unfinished: str
    pinned: str
    earlier_summary: str
    summarise: str
    summary_focus: str
    compacted: str
    notes: str
    earlier_messages: str
    earlier_message: str
    was_for_subagent: str
    messages_left_out: str
    pinned_rule: str
    forbidden: str
    lifted: str
    current_task: str
    running_jobs: str
    task_list: str
    approved_plan: str
    proposal: str
    plan_mode: str
    answer: str
    nobody_to_ask: str
    question_met_a_message: str
    plan_met_a_message: str
    met_an_older_message: str
    plan_awaits: str
    plan_approved: str
    plan_edited: str
    plan_sent_back: str
    no_go_ahead: str
    not_planning: str
    delegated: str
    since_delegated: str
    relayed: str
    redirected: str
    also_sent: str
    for_all: str
    subagent_moved_aside: str
    subagent_completed: str
    subagent_stopped: str
    subagent_missed: str
    goal: str
    until: str
    goal_open: str
    until_failed: str
    goal_instruction: str
    hook_instruction: str
    reformatted: str
    goal_met: str
    goal_blocked: str
    no_goal: str
    sandboxed: str
    undone: str
