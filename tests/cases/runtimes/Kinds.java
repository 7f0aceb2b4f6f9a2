// Kinds MODE SECONDS: each mode spends its time in one kind of HotSpot frame, under a known stack.
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.concurrent.locks.LockSupport;

public class Kinds {
    static long sink, end;
    static Object[] kept = new Object[1 << 16];

    static boolean running() { return System.nanoTime() < end; }

    static void burn(int rounds) {
        long x = sink;
        for (int i = 0; i < rounds; i++) x = x * 31 + (x >>> 7) + 1;
        sink = x;
    }

    static void burnToTheEnd() { while (running()) burn(20000); }

    // Tiny methods, so that most samples land in prologues, epilogues, dispatch stubs and adapters.
    interface Shape { long area(long x); }
    static class Square implements Shape { public long area(long x) { return leaf(x) + 1; } }
    static class Circle implements Shape { public long area(long x) { return leaf(x) + 2; } }
    static class Line implements Shape { public long area(long x) { return leaf(x) + 3; } }
    static long leaf(long x) { return x + 1; }
    static long middle(Shape shape, long x) { return shape.area(x) + 1; }
    static long outer(Shape[] shapes, long x) {
        for (int i = 0; i < 3000; i++) x = middle(shapes[i % 3], x);
        return x;
    }
    static void calls() {
        Shape[] shapes = { new Square(), new Circle(), new Line() };
        while (running()) sink = outer(shapes, sink);
    }

    // The exception is made once, so that the time goes to unwinding.
    static final RuntimeException THROWN = new RuntimeException();
    static void throwing() { throw THROWN; }
    static void passing() { throwing(); sink++; }
    static void catching() {
        for (int i = 0; i < 300; i++)
            try { passing(); } catch (RuntimeException e) { sink--; }
    }
    static void exceptions() { while (running()) catching(); }

    static void gr\u00f6\u00dfe\ud835\udc65() { burnToTheEnd(); }

    static void copy(long[] from, long[] to) { System.arraycopy(from, 0, to, 0, from.length); }
    static void intrinsics() {
        long[] from = new long[20000], to = new long[20000];
        while (running()) for (int i = 0; i < 100; i++) copy(from, to);
    }

    // C2 expands these in place, and pushes registers in the middle of the method.
    static int comparing(String[] words, char[] letters) {
        int sum = new String(letters).indexOf("xyz");
        for (int i = 1; i < words.length; i++) sum += words[i].compareTo(words[i - 1]);
        return sum;
    }
    static void strings() {
        String[] words = new String[100];
        for (int i = 0; i < words.length; i++) words[i] = "a".repeat(200) + i;
        char[] letters = "b".repeat(2000).toCharArray();
        while (running()) for (int i = 0; i < 100; i++) sink += comparing(words, letters);
    }

    static long viaHandle(MethodHandle handle) throws Throwable { return (long) handle.invokeExact(sink); }
    static void handles() throws Throwable {
        MethodHandle handle = MethodHandles.lookup().findStatic(
            Kinds.class, "leaf", MethodType.methodType(long.class, long.class));
        while (running()) for (int i = 0; i < 3000; i++) sink = viaHandle(handle);
    }

    // Loading Derived undoes the assumption that `assuming` was compiled on, while it is on the stack.
    static class Base { int value() { return 1; } }
    static class Derived extends Base { int value() { return 2; } }
    static void betray(boolean now) throws Exception {
        if (!now) return;
        kept[0] = Class.forName("Kinds$Derived").getDeclaredConstructor().newInstance();
        burnToTheEnd();
    }
    static int inlined(Base base, boolean now) throws Exception { betray(now); return base.value(); }
    static int assuming(Base base, boolean now) throws Exception { return inlined(base, now) + 1; }
    static void deoptimised() throws Exception {
        Base base = new Base();
        for (int i = 0; i < 50000; i++) sink += assuming(base, false);
        sink += assuming(base, true);
    }

    static native void down();
    static void up() { burn(20000); }
    static void jni() {
        System.load(System.getProperty("library"));
        while (running()) down();
    }

    static int descend(int levels) {
        if (levels == 0) burnToTheEnd();
        return levels == 0 ? 0 : descend(levels - 1) + 1;
    }

    static void allocate(int i) { kept[i % kept.length] = new Object[] { kept[(i + 7) % 64], new byte[200] }; }
    static void garbage() {
        while (running()) {
            java.util.Arrays.fill(kept, 0, 64, null);
            for (int i = 64; i < kept.length; i++) allocate(i);
            System.gc();
        }
    }

    static void onVirtual() {
        while (running()) {
            burn(200000);
            Thread.yield();
        }
    }
    static void virtual() throws Exception {
        Runnable task = Kinds::onVirtual;
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
    }

    // Two classes of one shape take turns in the same memory, and so does their compiled code.
    public static class First implements Runnable {
        public void run() { for (int i = 0; i < 3000; i++) first(); }
        long x; void first() { for (int i = 0; i < 9000; i++) x = x * 31 + (x >>> 7) + 1; }
    }
    public static class Other implements Runnable {
        public void run() { for (int i = 0; i < 3000; i++) other(); }
        long x; void other() { for (int i = 0; i < 9000; i++) x = x * 31 + (x >>> 7) + 1; }
    }
    static Runnable load(String name) throws Exception {
        URL[] path = { Path.of(System.getProperty("java.class.path")).toUri().toURL() };
        return (Runnable) new URLClassLoader(path, null).loadClass(name).getConstructor().newInstance();
    }
    static void runFirst() throws Exception { load("Kinds$First").run(); }
    static void runOther() throws Exception { load("Kinds$Other").run(); }
    static void unloading() throws Exception {
        while (running()) {
            runFirst();
            System.gc();
            runOther();
            System.gc();
        }
    }

    // Nearly always asleep at one place, so that jstack and a sample see the same stack.
    static void nap() { LockSupport.parkNanos(20000); }
    static void doze() {
        for (int i = 0; i < 100; i++)
            nap();
    }
    static void sleepy() {
        System.out.println("ready");
        while (running())
            doze();
    }

    static void heavy() { for (int i = 0; i < 60000; i++) sink = sink * 31 + (sink >>> 7); }
    static void medium() { for (int i = 0; i < 30000; i++) sink = sink * 31 + (sink >>> 7); }
    static void light() { for (int i = 0; i < 10000; i++) sink = sink * 31 + (sink >>> 7); }
    static void shares() {
        while (running()) {
            heavy();
            medium();
            light();
        }
    }

    public static void main(String[] arguments) throws Throwable {
        Thread.sleep(400); // For the profiler, which has just met the VM, to load its tables.
        end = System.nanoTime() + (long) (Double.parseDouble(arguments[1]) * 1e9);
        switch (arguments[0]) {
            case "calls" -> calls();
            case "exceptions" -> exceptions();
            case "unicode" -> gr\u00f6\u00dfe\ud835\udc65();
            case "intrinsics" -> intrinsics();
            case "strings" -> strings();
            case "handles" -> handles();
            case "deoptimised" -> deoptimised();
            case "jni" -> jni();
            case "deep" -> descend(1100);
            case "garbage" -> garbage();
            case "virtual" -> virtual();
            case "unloading" -> unloading();
            case "sleepy" -> sleepy();
            case "shares" -> shares();
            default -> throw new IllegalArgumentException(arguments[0]);
        }
    }
}
