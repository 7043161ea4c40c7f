// Says "ready" once its functions have been hot for a while, and then stays in them.
const fs = require('fs');

function inner(n) {
    let sum = 0;
    for (let i = 0; i < n; i++)
        sum = (sum * 31 + i) | 0;
    return sum;
}

function middle(n) {
    return inner(n) ^ inner(n + 1);
}

function outer() {
    for (let round = 0, sum = 0;; round++) {
        sum ^= middle(round < 20000 ? 100 : 1000000);
        if (round === 20010)
            fs.writeSync(1, `ready ${sum}\n`);
    }
}

outer();
