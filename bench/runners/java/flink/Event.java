import java.util.stream.IntStream;

/** Nexmark's generator; package nexmark explains it. */
public final class Event {
  static final int PERSON = 0;
  static final int AUCTION = 1;
  static final int BID = 2;

  private static final String[] TEXTS = IntStream.range(32, 96).mapToObj("x"::repeat).toArray(String[]::new);
  private static final long[] MAGNITUDES = {1, 10, 100, 1000, 10_000, 100_000};

  public long kind;
  public long number;
  public long time;
  public long person;
  public long auction;
  public long price;
  public long category;
  public long expires;
  public String text;

  private transient long dice;

  private int below(long n) {
    return (int) ((Digest.mix(++dice) >>> 32) * n >>> 32);
  }

  private long recent(long newest, long last) {
    last = Math.min(last, newest + 1);
    return newest + 1 - last + below(last + 10);
  }

  static Event at(long number) {
    Event e = new Event();
    e.dice = number << 4;
    e.number = number;
    e.time = 1_767_225_600_000L + number / 10 - (e.below(10) == 0 ? e.below(3000) : 0);
    e.text = TEXTS[e.below(64)];
    long person = number / 50;
    long place = number % 50;
    if (place == 0) {
      e.person = person;
      return e;
    }
    long auction = person * 3 + Math.min(place, 3) - 1;
    e.price = (100 + e.below(900)) * MAGNITUDES[e.below(MAGNITUDES.length)];
    long hot = person / 100 * 100;
    if (place <= 3) {
      e.kind = AUCTION;
      e.auction = auction;
      e.category = e.below(5);
      e.expires = e.time + 1 + e.below(333);
    } else {
      e.kind = BID;
      hot++;
      e.auction = e.below(2) == 0 ? e.recent(auction, 100) : auction / 100 * 100;
    }
    e.person = e.below(4) == 0 ? e.recent(person, 1000) : hot;
    return e;
  }
}
