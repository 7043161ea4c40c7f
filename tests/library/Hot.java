/** Says "ready" once its methods have been hot for a while, and then stays in them. */
public class Hot {
    static volatile int sink;

    static int inner(int n) {
        int sum = 0;
        for (int i = 0; i < n; i++)
            sum = sum * 31 + i;
        return sum;
    }

    static int middle(int n) {
        return inner(n) ^ inner(n + 1);
    }

    static void outer() {
        for (long round = 0;; round++) {
            sink = middle(round < 200000 ? 100 : 1000000);
            if (round == 200010)
                System.out.println("ready");
        }
    }

    public static void main(String[] arguments) {
        outer();
    }
}
