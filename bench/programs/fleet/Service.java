import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Parses, groups and sorts made-up requests until it is killed. */
public class Service {
	static final Pattern SEPARATOR = Pattern.compile("[/?=]");

	static int handle(Random random) {
		List<String> requests = new ArrayList<>();
		Map<String, Integer> counts = new HashMap<>();

		for (int i = 0; i < 2000; i++)
			requests.add(String.format("/item/%d?user=%x", random.nextInt(500), random.nextInt()));
		for (String request : requests)
			for (String part : SEPARATOR.split(request))
				counts.merge(part, 1, Integer::sum);
		return counts.keySet().stream().sorted().collect(Collectors.joining(",")).hashCode();
	}

	public static void main(String[] arguments) {
		Random random = new Random(1);

		for (long sum = 0; sum != Long.MAX_VALUE;)
			sum += handle(random);
	}
}
