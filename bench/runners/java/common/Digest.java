/** Stands for a set of rows, in any order; see package work. */
public final class Digest {
  public long rows;
  public long sum;

  static long mix(long x) {
    x += 0x9e3779b97f4a7c15L;
    x = (x ^ x >>> 30) * 0xbf58476d1ce4e5b9L;
    x = (x ^ x >>> 27) * 0x94d049bb133111ebL;
    return x ^ x >>> 31;
  }

  void add(long... fields) {
    change(1, fields);
  }

  /** Adds a row if the sign is 1, and takes it back if it is -1. */
  void change(int sign, long[] fields) {
    long hash = 0;
    for (long field : fields) {
      hash = mix(hash ^ field);
    }
    rows += sign;
    sum += sign * hash;
  }

  synchronized void merge(Digest from) {
    rows += from.rows;
    sum += from.sum;
  }
}
