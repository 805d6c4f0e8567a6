// The members of all that a process's diagnosis holds. A list that lacks one does not compile.
#pragma once

#include <tuple>

#include "analysis/sharing/messages.h"

namespace opscope::sharing {

#define OPSCOPE_FIELDS(Type, ...)    \
  inline auto fields_of(Type& all) { \
    auto& [__VA_ARGS__] = all;       \
    return std::tie(__VA_ARGS__);    \
  }

OPSCOPE_FIELDS(FolderKey, rank, attempt, started_ns)
OPSCOPE_FIELDS(Offer, folders, world_size)
OPSCOPE_FIELDS(StepRange, first, end)
OPSCOPE_FIELDS(ProcessScope, steps, has_other_processes, read_limit)
OPSCOPE_FIELDS(Share, folders, scope)

OPSCOPE_FIELDS(Digest, count, nan, pos_inf, neg_inf, zero, min, max, mean, rms, checksum, sketch, exponent, is_brief)
OPSCOPE_FIELDS(SourceFrame, file, line, function, source, owner)
OPSCOPE_FIELDS(TensorSummary, id, slot, name, dtype, shape, device, special, placement, digest, rearranged, access,
               producers)
OPSCOPE_FIELDS(ScalarSummary, slot, items, is_list)
OPSCOPE_FIELDS(OpPlace, id, rank, step, phase, name, node, forward_op, accumulates_gradient, module, module_type,
               root_type, stack)
OPSCOPE_FIELDS(CollectiveKey, group, sequence, group_size)
OPSCOPE_FIELDS(ProcessEnd, state, steps, error, signal, exit_status, host, is_damaged)
OPSCOPE_FIELDS(Warning, kind, rank, step, counts, number, text, crash, end)

// A class with a base cannot be taken apart, so this list alone is not checked.
inline auto fields_of(OpSummary& op) {
  return std::tie(static_cast<OpPlace&>(op), op.thread, op.start_ns, op.duration_ns, op.threw, op.inputs, op.scalars,
                  op.outputs, op.collective);
}

OPSCOPE_FIELDS(NonFiniteCause, kind, subject, dtype, range, has_range, in_derivative, source, number, limit, count,
               total)
OPSCOPE_FIELDS(Samples, rows, indices, batch_size, dataset, keeps_order)
OPSCOPE_FIELDS(Hop, place, tensor, ops)
OPSCOPE_FIELDS(HarmfulNonFinite, is_nan, tensor, cause, deliberate_inf, rival, samples, path, omitted_ops, damage,
               damage_step, damaged, damaged_parameters, step_was_skipped, steps, damage_rank, ranks)
OPSCOPE_FIELDS(Crash, cause, end, unix_ns)
OPSCOPE_FIELDS(BackwardError, cause, message, node, writer, tensor)
OPSCOPE_FIELDS(NoGradient, cause, parameters)
OPSCOPE_FIELDS(Spike, is_loss, step, usual, value, has_recovered, is_of_one_rank, is_kept)
OPSCOPE_FIELDS(BrokenLaw, breach, count, total, usual, seen, parameters, tensors, related, spike, ranks, samples)
OPSCOPE_FIELDS(Finding, op, evidence)

OPSCOPE_FIELDS(SentNonFinite, key, step, story)
OPSCOPE_FIELDS(Harmless, reason, is_nan, place, steps)
OPSCOPE_FIELDS(IdleParameters, reason, rank, names, cut)
OPSCOPE_FIELDS(BadStep, step, trouble, value_bits, usual_bits, highest_bits, is_kept)
OPSCOPE_FIELDS(RankBadStep, rank, bad, has_run, has_recurred, recording)
OPSCOPE_FIELDS(Diagnosis, findings, suspicions, checked, unchecked, ignored, harmless, idle, crash, sent, bad_steps,
               observation, warnings, processes, steps, ops, is_partial, is_blind)

OPSCOPE_FIELDS(laws::Verdicts, findings, suspicions)
OPSCOPE_FIELDS(laws::ReplicaState, step, parameter, gradient, edit)
OPSCOPE_FIELDS(laws::ReplicatedParameter, elements, is_declared, initial, initialiser, states, last)
OPSCOPE_FIELDS(laws::Replica, rank, wrapped_for, exchanges, exchanges_activations, averages_parameters, parameters,
               places, backward, update, batches, batch, has_loader, passes, is_excerpt)
OPSCOPE_FIELDS(ProcessLaws, verdicts, checked, unchecked, replica)

OPSCOPE_FIELDS(RankTail::Call, sequence, step, time_ns, elements, place)
OPSCOPE_FIELDS(RankTail::Group, size, calls)
OPSCOPE_FIELDS(RankTail::Stall, time_ns, group, queued)
OPSCOPE_FIELDS(RankTail, rank, end, has_dropped_steps, end_ns, last_op, stall, groups)

OPSCOPE_FIELDS(ProcessDiagnosis, rank, own, verdicts, tail, hidden_hang, end, birth, parent_birth)

#undef OPSCOPE_FIELDS

}  // namespace opscope::sharing
