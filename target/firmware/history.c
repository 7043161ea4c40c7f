#include "target/firmware/history.h"

#include "arch/execute.h"

enum {
    POPPED_REACH = 1024, /* below SP, where a word may have been written over since it was stored */
    STATUS_SIZE = 4,
};

struct solution {
    const struct history *history;
    const struct unspool_memory *memory;
    struct range popped;
    bool has_changed;
    bool is_known[HISTORY_NODE_LIMIT];
    uint64_t values[HISTORY_NODE_LIMIT];
    bool is_read[HISTORY_STORE_LIMIT];
    unsigned conflicts;
};

static struct term add_node(struct history *history, struct node node)
{
    history->nodes[history->counts.nodes] = node;
    return (struct term){history->counts.nodes++, 0};
}

static struct term plus(const struct history *history, struct term term, uint64_t offset)
{
    return (struct term){term.node, arch_wrap(history->arch, term.offset + offset)};
}

struct term history_opaque(struct history *history)
{
    return add_node(history, (struct node){.kind = NODE_OPAQUE});
}

/* Code that aligns its stack adds back what it took off. */
struct term history_sum(struct history *history, struct term left, struct term right)
{
    const struct node *node = &history->nodes[left.node];
    if (left.node == NODE_ZERO || right.node == NODE_ZERO)
        return plus(history, (struct term){left.node + right.node, left.offset}, right.offset);
    if (node->kind == NODE_ALU && node->alu == ALU_SUBTRACT && term_equal(node->right, right))
        return plus(history, node->left, left.offset);
    return add_node(history, (struct node){NODE_SUM, .left = left, .right = right});
}

static uint64_t compute(const struct history *history, enum alu alu, uint64_t left, uint64_t right)
{
    return arch_wrap(history->arch, execute_alu(alu, left, right, history->arch->address_size * 8U));
}

struct term history_alu(struct history *history, enum alu alu, struct term left, struct term right)
{
    if (left.node == NODE_ZERO && right.node == NODE_ZERO)
        return term_constant(compute(history, alu, left.offset, right.offset));
    if (alu == ALU_SUBTRACT && right.node == NODE_ZERO)
        return plus(history, left, -right.offset);
    if (alu == ALU_OR && term_equal(right, term_constant(0)))
        return left;
    if (alu == ALU_OR && term_equal(left, term_constant(0)))
        return right;
    return add_node(history, (struct node){NODE_ALU, alu, left, right});
}

static bool overwrites(const struct history *history, const struct past_store *store, struct term address,
                       unsigned size)
{
    int64_t distance = sign_extend(address.offset - store->address.offset, history->arch->address_size * 8U);
    if (store->address.node != address.node)
        return false;
    if (store->size == 0)
        return distance < 0 && (address.node != NODE_ZERO || distance >= -POPPED_REACH);
    return distance < (int64_t)store->size && -distance < (int64_t)size;
}

const struct past_store *history_find_store(const struct history *history, struct term address, unsigned size)
{
    for (const struct past_store *store = history->stores + history->counts.stores; store-- > history->stores;)
        if (overwrites(history, store, address, size))
            return term_equal(store->address, address) && store->size == size ? store : NULL;
    return NULL;
}

static bool evaluate(const struct solution *solution, struct term term, uint64_t *value)
{
    if (term.node == NODE_UNNAMED || !solution->is_known[term.node])
        return false;
    *value = arch_wrap(solution->history->arch, solution->values[term.node] + term.offset);
    return true;
}

/* The first value that a node gets stands. Returns whether this one contradicts it. */
static bool assign(struct solution *solution, struct term term, uint64_t value)
{
    uint64_t held;
    if (evaluate(solution, term, &held))
        return held != arch_wrap(solution->history->arch, value);
    if (term.node != NODE_UNNAMED) {
        solution->values[term.node] = arch_wrap(solution->history->arch, value - term.offset);
        solution->is_known[term.node] = solution->has_changed = true;
    }
    return false;
}

/* Any two of a sum's or a difference's three values give the third. Returns whether all three are at odds. */
static bool relate(struct solution *solution, uint32_t index)
{
    const struct node *node = &solution->history->nodes[index];
    struct term self = {index, 0};
    uint64_t left, right, result;
    if (node->kind == NODE_OPAQUE)
        return false;
    bool has_left = evaluate(solution, node->left, &left), has_right = evaluate(solution, node->right, &right);
    bool is_sum = node->kind == NODE_SUM;
    if (has_left && has_right)
        return assign(solution, self, is_sum ? left + right : compute(solution->history, node->alu, left, right));
    if ((!is_sum && node->alu != ALU_SUBTRACT) || !evaluate(solution, self, &result))
        return false;
    if (has_left)
        return assign(solution, node->right, is_sum ? result - left : left - result);
    return has_right && assign(solution, node->left, is_sum ? result - right : result + right);
}

/* Other stores may have gone to a device, which is not to be read back. */
static bool is_worth_reading(const struct history *history, const struct past_store *store)
{
    bool is_register = store->value.node >= NODE_INITIAL && store->value.node < NODE_FIRST_MADE;
    bool is_whole = store->size == history->arch->address_size ||
                    (store->size == STATUS_SIZE && is_register && is_system_register(store->value.node - NODE_INITIAL));
    return is_whole && (store->is_on_stack || is_register) &&
           history_find_store(history, store->address, store->size) == store;
}

static void read_back(struct solution *solution, unsigned index, bool is_checked)
{
    const struct history *history = solution->history;
    const struct past_store *store = &history->stores[index];
    uint64_t address, value;
    if (solution->is_read[index] || !evaluate(solution, store->address, &address) ||
        range_holds(solution->popped, address))
        return;
    solution->is_read[index] = true;
    if (is_worth_reading(history, store) &&
        memory_read_integer(solution->memory, history->arch, address, store->size, &value))
        solution->conflicts += assign(solution, store->value, value) && is_checked;
}

static void propagate(struct solution *solution, bool is_checked)
{
    const struct history_counts *counts = &solution->history->counts;
    do {
        solution->has_changed = false;
        for (unsigned i = counts->stores; i-- > 0;)
            read_back(solution, i, is_checked);
        for (uint32_t i = NODE_FIRST_MADE; i < counts->nodes; i++)
            relate(solution, i);
    } while (solution->has_changed);
}

static void take(struct solution *solution, const struct term *registers, const struct cpu_state *now, unsigned reg,
                 bool is_checked)
{
    uint64_t value;
    if (!cpu_state_get(now, reg, &value))
        return;
    solution->conflicts += assign(solution, registers[reg], value) && is_checked;
    if (solution->has_changed)
        propagate(solution, is_checked);
}

static void check_path(struct solution *solution)
{
    const struct history *history = solution->history;
    uint64_t left, right;
    for (uint32_t i = NODE_FIRST_MADE; i < history->counts.nodes; i++)
        solution->conflicts += relate(solution, i);
    for (const struct past_test *test = history->tests; test < history->tests + history->counts.tests; test++)
        solution->conflicts += evaluate(solution, test->left, &left) && evaluate(solution, test->right, &right) &&
                               !execute_comparison(test->condition, left, right, test->size * 8, test->is_signed);
}

/* The surest facts come first. A nested trap writes over the registers that a trap sets, and over popped words, so
 * those only supply what nothing else does. */
unsigned history_solve(const struct history *history, const struct term *registers, const struct cpu_state *now,
                       const struct unspool_memory *memory, struct cpu_state *initial)
{
    const struct unspool_arch *arch = history->arch;
    const struct privileged_cpu *cpu = privileged_cpu_of(arch);
    struct solution solution = {history, memory, .is_known = {[NODE_ZERO] = true}, .has_changed = true};
    unsigned sp = privileged_home(cpu, now->mode, arch->sp);
    uint64_t value;
    if (cpu_state_get(now, sp, &value))
        solution.popped = (struct range){value - MIN(value, (uint64_t)POPPED_REACH), value};
    take(&solution, registers, now, sp, true);
    for (unsigned reg = 0; reg < arch->register_count; reg++)
        if (reg != arch->pc && reg != cpu->status && reg != arch->trap_return_address)
            take(&solution, registers, now, privileged_home(cpu, now->mode, reg), true);
    solution.popped = (struct range){0};
    propagate(&solution, false);
    FOR_EACH_BIT (index, cpu->stack_pointers)
        take(&solution, registers, now, SYSTEM_FIRST + (unsigned)index, false);
    for (unsigned reg = 0; reg < SYSTEM_MODE; reg++)
        if (reg == arch->trap_return_address || is_system_register(reg))
            take(&solution, registers, now, reg, false);
    check_path(&solution);
    *initial = (struct cpu_state){0};
    for (unsigned reg = 0; reg < SYSTEM_MODE; reg++)
        if (evaluate(&solution, (struct term){NODE_INITIAL + reg, 0}, &value))
            cpu_state_set(initial, reg, value);
    return solution.conflicts;
}
