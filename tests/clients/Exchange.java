import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;

/** Posts the file `up` to a URL with each of Java's two clients, and saves the replies. */
class Exchange {
    public static void main(String[] arguments) throws Exception {
        URI uri = URI.create(arguments[0]);
        String credential = "Bearer " + System.getenv("API_KEY");
        byte[] body = Files.readAllBytes(Path.of("up"));

        HttpRequest request = HttpRequest.newBuilder(uri).header("Authorization", credential)
            .POST(HttpRequest.BodyPublishers.ofByteArray(body)).build();
        HttpResponse<byte[]> response =
            HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofByteArray());
        if (response.statusCode() != 200) {
            throw new IllegalStateException("status " + response.statusCode());
        }
        Files.write(Path.of("HttpClient"), response.body());
        System.out.println(response.version());

        HttpURLConnection connection = (HttpURLConnection) uri.toURL().openConnection();
        connection.setRequestProperty("Authorization", credential);
        connection.setDoOutput(true);
        connection.getOutputStream().write(body);
        try (InputStream reply = connection.getInputStream()) {
            Files.write(Path.of("HttpURLConnection"), reply.readAllBytes());
        }
    }
}
