/* How decoders fill in an instruction. */
#pragma once

#include "arch/instruction.h"

/* A plain instruction with no effect yet. The operations are not cleared: that would cost more than decoding. */
static inline void emit_begin(struct instruction *out, unsigned length, uint32_t mode)
{
    __builtin_memset(out, 0, offsetof(struct instruction, operations));
    out->length = (uint8_t)length;
    out->target_mode = mode;
    out->next_mode = mode;
    out->flags = REGISTER_FLAGS;
    out->link = REGISTER_NONE;
}

/* Appends an operation, and returns it so that the caller can set its index, shift, size or sign. */
static inline struct operation *emit(struct instruction *out, enum operation_kind kind, unsigned reg, unsigned base,
                                     int64_t immediate)
{
    struct operation *operation = &out->operations[out->operation_count++];
    *operation = (struct operation){.kind = (uint8_t)kind,
                                    .reg = (uint8_t)reg,
                                    .base = (uint8_t)base,
                                    .index = REGISTER_NONE,
                                    .immediate = immediate};
    return operation;
}

static inline struct operation *with_index(struct operation *operation, unsigned index, unsigned shift)
{
    operation->index = (uint8_t)index;
    operation->shift = (uint8_t)shift;
    return operation;
}

static inline struct operation *with_size(struct operation *operation, unsigned size, bool is_signed)
{
    operation->size = (uint8_t)size;
    operation->is_signed = is_signed;
    return operation;
}

static inline struct operation *emit_set(struct instruction *out, unsigned reg, uint64_t value)
{
    return emit(out, OPERATION_SET, reg, REGISTER_NONE, (int64_t)value);
}

static inline struct operation *emit_add(struct instruction *out, unsigned reg, unsigned base, int64_t immediate)
{
    return emit(out, OPERATION_ADD, reg, base, immediate);
}

static inline struct operation *emit_alu(struct instruction *out, enum alu alu, unsigned reg, unsigned base,
                                         int64_t immediate)
{
    struct operation *operation = emit(out, OPERATION_ALU, reg, base, immediate);
    operation->alu = (uint8_t)alu;
    return operation;
}

/* Signed unless the caller changes it, which only a CPU with separate unsigned comparisons does. */
static inline struct operation *emit_compare(struct instruction *out, unsigned flags, unsigned left, int64_t immediate,
                                             unsigned size)
{
    return with_size(emit(out, OPERATION_COMPARE, flags, left, immediate), size, true);
}

static inline struct operation *emit_load(struct instruction *out, unsigned reg, unsigned base, int64_t offset)
{
    return emit(out, OPERATION_LOAD, reg, base, offset);
}

static inline struct operation *emit_store(struct instruction *out, unsigned reg, unsigned base, int64_t offset)
{
    return emit(out, OPERATION_STORE, reg, base, offset);
}

static inline struct operation *emit_scribble(struct instruction *out, unsigned base, int64_t offset, unsigned size)
{
    return with_size(emit(out, OPERATION_SCRIBBLE, REGISTER_NONE, base, offset), size, false);
}

static inline void emit_clobber_mask(struct instruction *out, uint64_t mask)
{
    emit(out, OPERATION_CLOBBER, REGISTER_NONE, REGISTER_NONE, (int64_t)mask);
}

static inline void emit_clobber(struct instruction *out, unsigned reg)
{
    emit_clobber_mask(out, BIT(reg));
}
