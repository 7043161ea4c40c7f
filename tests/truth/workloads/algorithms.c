/* Ordinary code, left to the compiler to inline and arrange. It needs no C library. */
#include "workload.h"

struct node {
    struct node *child[2];
    int key;
    int height;
};

static struct node pool[16];
static unsigned pool_used;

static int height(const struct node *node)
{
    return node ? node->height : 0;
}

static struct node *measure(struct node *node)
{
    int left = height(node->child[0]), right = height(node->child[1]);
    node->height = 1 + (left > right ? left : right);
    return node;
}

static struct node *rotate(struct node *node, int side)
{
    struct node *raised = node->child[side];
    node->child[side] = raised->child[!side];
    raised->child[!side] = measure(node);
    return measure(raised);
}

static struct node *insert(struct node *node, int key)
{
    if (!node) {
        pool[pool_used] = (struct node){.key = key, .height = 1};
        return &pool[pool_used++];
    }
    int side = key > node->key;
    struct node *child = node->child[side] = insert(node->child[side], key);
    if (height(child) - height(node->child[!side]) < 2)
        return measure(node);
    if (height(child->child[!side]) > height(child->child[side]))
        node->child[side] = rotate(child, !side);
    return rotate(node, side);
}

SEPARATE static void visit(const struct node *node, void (*action)(int key, void *context), void *context)
{
    for (; node; node = node->child[1]) {
        if (node->child[0])
            visit(node->child[0], action, context);
        action(node->key, context);
    }
}

static void append(int key, void *context)
{
    int **end = context;
    *(*end)++ = key;
}

static void merge_sort(int *items, unsigned count, int (*before)(int, int))
{
    if (count < 2)
        return;
    unsigned half = count / 2;
    merge_sort(items, half, before);
    merge_sort(items + half, count - half, before);
    int left[half];
    for (unsigned i = 0; i < half; i++)
        left[i] = items[i];
    for (unsigned i = 0, j = half, out = 0; i < half;)
        items[out++] = j < count && before(items[j], left[i]) ? items[j++] : left[i++];
}

static int greater(int a, int b)
{
    return a > b;
}

struct parser {
    const char *at;
    int errors;
};

static int parse_expression(struct parser *parser, int level);

static int parse_atom(struct parser *parser)
{
    int value = 0;
    switch (*parser->at++) {
    case '(':
        value = parse_expression(parser, 0);
        parser->errors += *parser->at++ != ')';
        return value;
    case '-':
        return -parse_atom(parser);
    case '!':
        return !parse_atom(parser);
    case '+':
    case ' ':
        return parse_atom(parser);
    case '\'':
        return *parser->at++;
    case '0' ... '9':
        for (parser->at--; *parser->at >= '0' && *parser->at <= '9'; parser->at++)
            value = value * 10 + *parser->at - '0';
        return value;
    default:
        parser->errors++;
        return 0;
    }
}

static int apply(char operator, int a, int b)
{
    switch (operator) {
    case '%':
        return b ? a % b : 0;
    case '&':
        return a & b;
    case '*':
        return a * b;
    case '+':
        return a + b;
    case ',':
        return b;
    case '-':
        return a - b;
    default:
        return b ? a / b : 0;
    }
}

static int precedence(char operator)
{
    if (operator== '*' || operator== '/' || operator== '%')
        return 3;
    return operator== '+' || operator== '-' ? 2 : operator== '&' || operator== ',';
}

static int parse_expression(struct parser *parser, int level)
{
    int value = parse_atom(parser);
    while (precedence(*parser->at) > level) {
        char operator= * parser->at++;
        value = apply(operator, value, parse_expression(parser, precedence(operator)));
    }
    return value;
}

static int matches(const char *pattern, const char *text)
{
    for (; *pattern; pattern++, text++) {
        if (*pattern == '*')
            return matches(pattern + 1, text) || (*text && matches(pattern, text + 1));
        if (!*text || (*pattern != '?' && *pattern != *text))
            return 0;
    }
    return !*text;
}

SEPARATE static unsigned edit_distance(const char *a, unsigned a_size, const char *b, unsigned b_size)
{
    unsigned row[b_size + 1];
    for (unsigned j = 0; j <= b_size; j++)
        row[j] = j;
    for (unsigned i = 1; i <= a_size; i++) {
        unsigned diagonal = row[0]++;
        for (unsigned j = 1; j <= b_size; j++) {
            unsigned best = diagonal + (a[i - 1] != b[j - 1]);
            diagonal = row[j];
            best = row[j] + 1 < best ? row[j] + 1 : best;
            row[j] = row[j - 1] + 1 < best ? row[j - 1] + 1 : best;
        }
    }
    return row[b_size];
}

#define ROTATE(x, n) ((x) << (n) | (x) >> (32 - (n)))
#define MIX(a, b, c, d) (a += b, d = ROTATE(d ^ a, 16), c += d, b = ROTATE(b ^ c, 12))

/* A leaf that needs more registers than any CPU has to spare. */
SEPARATE static unsigned scramble(const int *seed, int rounds)
{
    unsigned x[16];
    for (int i = 0; i < 16; i++)
        x[i] = (unsigned)(seed[i & 7] + i);
    while (rounds--) {
        MIX(x[0], x[4], x[8], x[12]), MIX(x[1], x[5], x[9], x[13]), MIX(x[2], x[6], x[10], x[14]);
        MIX(x[3], x[7], x[11], x[15]), MIX(x[0], x[5], x[10], x[15]), MIX(x[1], x[6], x[11], x[12]);
        MIX(x[2], x[7], x[8], x[13]), MIX(x[3], x[4], x[9], x[14]);
    }
    return x[0] ^ x[5] ^ x[10] ^ x[15];
}

int exercise_algorithms(void)
{
    struct node *tree = 0;
    for (int i = 0; i < opaque(8); i++)
        tree = insert(tree, (i * 5 + 3) & 7);
    int keys[8], *end = keys;
    visit(tree, append, &end);
    merge_sort(keys, (unsigned)(end - keys), greater);
    struct parser parser = {"1,(12+ -3)*4-!0+'a%7/2&255", 0};
    ESCAPE(&parser);
    int value = parse_expression(&parser, 0);
    const char *word = "unwind";
    ESCAPE(&word);
    opaque((int)scramble(keys, opaque(2)));
    return keys[0] != 7 || value != 38 || !matches("u*i?d", word + opaque(0)) ||
           edit_distance(word, (unsigned)opaque(4), "unsp", (unsigned)opaque(4)) != 2;
}
