#include "unwind/emulate/engine/visit.h"

#include "unwind/emulate/engine/block.h"
#include "unwind/emulate/engine/entry.h"
#include "unwind/emulate/engine/graph.h"

static uint64_t symbolic_among(const struct run *run, uint64_t registers)
{
    uint64_t symbolic = 0;
    FOR_EACH_BIT (reg, registers & (BIT(REGISTER_VALUE_LIMIT) - 1))
        symbolic |= (uint64_t)(run->state.registers[reg].kind == VALUE_SYMBOLIC) << reg;
    return symbolic;
}

/* A row rests on symbolic values alone, and most instructions touch none. This is asked just after one has run. */
static bool may_have_changed_row(const struct run *run, const struct visit *visit)
{
    const struct instruction *last = &visit->instruction;
    uint64_t written = 0, bases = 0;
    for (const struct operation *operation = last->operations; operation < last->operations + last->operation_count;
         operation++) {
        if (operation->kind == OPERATION_STORE || operation->kind == OPERATION_SCRIBBLE)
            bases |= BIT(operation->base) | BIT(operation->index);
        else
            written |= operation->kind == OPERATION_CLOBBER ? (uint64_t)operation->immediate : BIT(operation->reg);
    }
    uint64_t touched = written | bases;
    return last->flow != FLOW_NEXT || last->signing || (touched & visit->watched) || symbolic_among(run, touched);
}

static void show(struct run *run, struct visit *visit, struct location location)
{
    struct sighting *sighting = &visit->sighting;
    if (!sighting->is_as_before) {
        sighting->row = entry_state_row(run, run->node, location, &visit->row) == STATUS_OK ? &visit->row : NULL;
        unsigned marks = run->state.history.marks;
        visit->row.flags |=
            (marks & MARK_SIGNED ? ROW_SIGNED_RETURN : 0) | (marks & MARK_SECOND_KEY ? ROW_SECOND_KEY : 0);
        visit->watched = symbolic_among(run, arch_all_registers(run->arch));
    }
    visit->has_row = true;
    visit->see(visit->context, run, sighting);
}

/* An instruction can be on several paths, and the plainest speaks for it. */
static bool is_outranked(const struct run *run, uint64_t address, unsigned tag)
{
    return tag != CONDITION_ALWAYS && (run_node_at(run, address, CONDITION_ALWAYS) ||
                                       (tag != TAG_DELAY_SLOT && run_node_at(run, address, TAG_DELAY_SLOT)));
}

bool visit_mark(struct run *run, uint64_t address, unsigned tag)
{
    struct visit *visit = run->visit;
    struct code_point at = {address, visit->next_mode};
    if (tag == TAG_DATA)
        return true;
    if (tag == TAG_RETURN_ADDRESS) {
        visit->sighting = (struct sighting){SIGHTING_CALL, {address - 1, address}, at.mode, NULL, false};
        show(run, visit, (struct location){at, false});
        return false;
    }
    if (tag != TAG_DELAY_SLOT && run_node_at(run, address, tag) != run->node)
        return false;
    if (is_outranked(run, address, tag)) {
        visit->has_row = false;
        bool is_valid = code_decode(run->emulator->code, at, &visit->instruction) == STATUS_OK;
        visit->next_mode = is_valid ? visit->instruction.next_mode : at.mode;
        return is_valid;
    }
    struct sighting *sighting = &visit->sighting;
    sighting->is_as_before = visit->has_row && !run->has_clone && !may_have_changed_row(run, visit);
    if (code_decode(run->emulator->code, at, &visit->instruction) != STATUS_OK ||
        (!run_pushed(run) && run_node_at(run, address, TAG_DATA)))
        return false;
    sighting->kind = tag == CONDITION_ALWAYS || tag == TAG_DELAY_SLOT ? SIGHTING_PLAIN : SIGHTING_PREDICATED;
    sighting->bytes = (struct range){address, address + visit->instruction.length};
    sighting->mode = at.mode;
    /* Both ways out of a branch pass its slot. */
    if (tag != TAG_DELAY_SLOT)
        visit->next_mode = visit->instruction.next_mode;
    show(run, visit, (struct location){at, true});
    return true;
}

void visit_block(struct run *run, struct node *node, struct visit *visit)
{
    visit->next_mode = node->place.at.mode;
    visit->has_row = false;
    run->visit = visit;
    run_replay(run, node, UINT64_MAX);
    run->visit = NULL;
}
