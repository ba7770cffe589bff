import java.io.File;
import java.util.Arrays;
import org.apache.kerby.kerberos.kerb.server.KdcConfigKey;
import org.apache.kerby.kerberos.kerb.server.SimpleKdcServer;

/**
 * A Kerberos KDC on loopback. The arguments are the realm, the port, the password of every
 * principal, and the principals. For the nth of those it leaves n.keytab and n.ccache in the working
 * directory. kdc.go is the other end.
 */
public final class Kdc {
    public static void main(String[] args) throws Exception {
        String realm = args[0], password = args[2];
        String[] principals = Arrays.copyOfRange(args, 3, args.length);

        var kdc = new SimpleKdcServer();
        kdc.setWorkDir(new File("."));
        kdc.setKdcRealm(realm);
        kdc.setKdcHost("127.0.0.1");
        kdc.setKdcTcpPort(Integer.parseInt(args[1]));
        kdc.setAllowUdp(false);
        kdc.getKdcConfig().setBoolean(KdcConfigKey.PREAUTH_REQUIRED, false);
        kdc.init();
        kdc.start();

        for (int n = 0; n < principals.length; n++) {
            String principal = principals[n] + "@" + realm;
            kdc.createPrincipal(principal, password);
            kdc.exportPrincipal(principal, new File(n + ".keytab"));
            var client = kdc.getKrbClient();
            client.storeTicket(client.requestTgt(principal, password), new File(n + ".ccache"));
        }
        System.err.println("KDC started");
        Thread.currentThread().join();
    }
}
