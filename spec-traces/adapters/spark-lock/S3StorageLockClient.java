package org.apache.hudi.aws.transaction.lock;

import com.amazonaws.AmazonServiceException;
import com.amazonaws.ClientConfiguration;
import com.amazonaws.SdkClientException;
import com.amazonaws.auth.EnvironmentVariableCredentialsProvider;
import com.amazonaws.client.builder.AwsClientBuilder.EndpointConfiguration;
import com.amazonaws.services.s3.AmazonS3;
import com.amazonaws.services.s3.AmazonS3ClientBuilder;
import com.amazonaws.services.s3.model.ObjectMetadata;
import com.amazonaws.services.s3.model.PutObjectRequest;
import com.amazonaws.services.s3.model.S3Object;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.util.Properties;
import org.apache.hudi.client.transaction.lock.StorageLockClient;
import org.apache.hudi.client.transaction.lock.models.LockGetResult;
import org.apache.hudi.client.transaction.lock.models.LockUpsertResult;
import org.apache.hudi.client.transaction.lock.models.StorageLockData;
import org.apache.hudi.client.transaction.lock.models.StorageLockFile;
import org.apache.hudi.common.util.Option;
import org.apache.hudi.common.util.collection.Pair;

/**
 * The get and the conditional put under Hudi's StorageBasedLockProvider, which loads a class of this name. It stands in
 * for the one in hudi-aws, so that the Spark bundle and S3A's jars are enough. All decisions about the lease are Hudi's.
 */
public class S3StorageLockClient implements StorageLockClient {
  private static final AmazonS3 S3 = AmazonS3ClientBuilder.standard()
      .withEndpointConfiguration(new EndpointConfiguration(System.getenv("AWS_ENDPOINT_URL"), System.getenv("AWS_REGION")))
      .withCredentials(new EnvironmentVariableCredentialsProvider())
      .withClientConfiguration(new ClientConfiguration().withMaxErrorRetry(1).withSocketTimeout(600_000))
      .withPathStyleAccessEnabled(true)
      .build();

  private final Pair<String, String> place;

  public S3StorageLockClient(String owner, String uri, Properties options) {
    place = StorageLockClient.parseBucketAndPath(uri);
  }

  private static int status(Exception error) {
    return error instanceof AmazonServiceException answer ? answer.getStatusCode() : 0;
  }

  @Override
  public Pair<LockGetResult, Option<StorageLockFile>> readCurrentLockFile() {
    try (S3Object lease = S3.getObject(place.getLeft(), place.getRight())) {
      String version = lease.getObjectMetadata().getETag();
      return Pair.of(LockGetResult.SUCCESS, Option.of(StorageLockFile.createFromStream(lease.getObjectContent(), version)));
    } catch (SdkClientException | IOException error) {
      return Pair.of(status(error) == 404 ? LockGetResult.NOT_EXISTS : LockGetResult.UNKNOWN_ERROR, Option.empty());
    }
  }

  @Override
  public Pair<LockUpsertResult, Option<StorageLockFile>> tryUpsertLockFile(StorageLockData lease, Option<StorageLockFile> last) {
    byte[] bytes = StorageLockFile.toByteArray(lease);
    ObjectMetadata length = new ObjectMetadata();
    length.setContentLength(bytes.length);
    PutObjectRequest put = new PutObjectRequest(place.getLeft(), place.getRight(), new ByteArrayInputStream(bytes), length);
    if (last.isPresent()) {
      put.putCustomRequestHeader("If-Match", '"' + last.get().getVersionId() + '"');
    } else {
      put.putCustomRequestHeader("If-None-Match", "*");
    }
    try {
      return Pair.of(LockUpsertResult.SUCCESS, Option.of(new StorageLockFile(lease, S3.putObject(put).getETag())));
    } catch (SdkClientException error) {
      return Pair.of(status(error) == 412 ? LockUpsertResult.ACQUIRED_BY_OTHERS : LockUpsertResult.UNKNOWN_ERROR, Option.empty());
    }
  }

  /** Hudi asks only for the settings of its audit of locks, which stays off. */
  @Override
  public Option<String> readObject(String path, boolean checksFirst) {
    return Option.empty();
  }

  @Override
  public boolean writeObject(String path, String content) {
    return false;
  }

  @Override
  public void close() {}
}
